#!/usr/bin/env bash
# Usage: compute_sanitizer.sh FOLDER [SANITIZER_FLAG...]
# Runs the CUDA cases of each GoogleTest program named *_test in FOLDER, and a short soak if that is
# there too, under compute-sanitizer. It needs no Bazel.
set -uo pipefail

if [[ ! -d ${1:-} ]] || ! command -v compute-sanitizer >/dev/null; then
  echo "usage: $0 FOLDER [SANITIZER_FLAG...], with compute-sanitizer on the PATH" >&2
  exit 2
fi
readonly folder=$1 flags=("${@:2}")
# Not those that fork, exit under running threads, count the heap, or race or fault on purpose.
readonly cases='*/cuda:*/cuda_*:Cuda*-AFork*:*Exit.*:Statics.*:*DeathTest.*:*Turnover.*:AnUnsafe*:*MappingFaults/*'
export STREAMPOOL_TEST_UNDER_COMPUTE_SANITIZER=1
log=$(mktemp)
trap 'rm "$log"' EXIT
passed=0 failed=0

# Usage: judge EXIT_STATUS
# The tool waits for a stream where the driver would not. A case that stalls that stream runs to its
# end and is checked by the tool, but its own expectations no longer hold. GoogleTest then exits
# with 1, which is the only status but 0 that is ever excused.
judge() {
  awk -v status="$1" '
    /^\[ RUN / { was_blocked = 0 }
    /^A gate gave up/ { was_blocked = 1 }
    /^(\[ +OK \]|ok )/ { ++passed }
    /^\[  FAILED  \].* ms\)$/ { was_blocked ? ++blocked : ++failed }
    /^FAILED / { ++failed }
    /^(\[=+\].* ran\.|.* the driver has its memory again)/ { has_ended = 1 }
    /^=+ ERROR SUMMARY: 0 errors/ { is_clean = 1 }
    END {
      is_good = status == (blocked ? 1 : 0) && is_clean && has_ended && passed && !failed
      printf "%s (%d passed, %d failed, %d blocked by the tool, exit status %d)\n",
        is_good ? "clean" : "FAILED", passed, failed, blocked, status
      exit !is_good
    }' "$log"
}

# Usage: run PROGRAM [ARG...]
run() {
  local status verdict
  # Tests make the driver refuse calls on purpose, and the pool polls events that are not ready.
  # The tool's own status must differ from that of a program with a blocked case.
  compute-sanitizer --error-exitcode 99 --report-api-errors no --require-cuda-init no \
    "${flags[@]}" "$@" >"$log" 2>&1
  status=$?
  if ((status == 0)) && grep -q '^\[  PASSED  \] 0 tests' "$log"; then
    verdict="all its CUDA cases were skipped"
  elif verdict=$(judge "$status"); then
    ((++passed))
  else
    ((++failed))
    cat "$log"
  fi
  echo "$1: $verdict"
}

for program in "$folder"/*_test; do
  [[ -x $program ]] || continue
  if listed=$("$program" --gtest_filter="$cases" --gtest_list_tests) && [[ $listed != *$'\n  '* ]]; then
    echo "$program: no CUDA cases"
    continue
  fi
  run "$program" --gtest_filter="$cases"
done
[[ ! -x $folder/soak ]] || run "$folder/soak" cuda 10 1024

echo "$passed clean, $failed failed"
((passed > 0 && failed == 0))
