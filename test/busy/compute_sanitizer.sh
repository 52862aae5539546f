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
# Not those that fork, exit under running threads or count the heap, which the tool itself upsets.
readonly cases='*/cuda:*/cuda_*:Cuda*-AFork*:Exit.*:Statics.*:*DeathTest.*:*Turnover.*'
log=$(mktemp)
trap 'rm "$log"' EXIT
passed=0 failed=0

# Usage: run SIGN PROGRAM [ARG...]. SIGN matches a line that shows that a case reached the GPU.
run() {
  local verdict=FAILED
  # Tests make the driver refuse calls on purpose, and the pool polls events that are not ready.
  if ! compute-sanitizer --error-exitcode 1 --report-api-errors no --require-cuda-init no \
    "${flags[@]}" "${@:2}" >"$log" 2>&1; then
    cat "$log"
  elif grep -q "$1" "$log"; then
    verdict=clean
  else
    verdict="FAILED, as no case ran"
  fi
  echo "$2: $verdict"
  if [[ $verdict == clean ]]; then ((++passed)); else ((++failed)); fi
}

for program in "$folder"/*_test; do
  [[ -x $program ]] || continue
  if listed=$("$program" --gtest_filter="$cases" --gtest_list_tests) && [[ $listed != *$'\n  '* ]]; then
    echo "$program: no CUDA cases"
    continue
  fi
  run '^\[ *OK \]' "$program" --gtest_filter="$cases"
done
[[ ! -x $folder/soak ]] || run '^ok' "$folder/soak" cuda 10 1024

echo "$passed clean, $failed failed"
((passed > 0 && failed == 0))
