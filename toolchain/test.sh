# shellcheck shell=bash
# Part of ./dev: runs the tests, and counts test cases where Bazel counts only programs.

: "${root:?this file is sourced by ./dev}"

# The tests that run again under each sanitizer. All of them would take a cold CI run too long.
# `./dev test --config=asan` runs them all.
# shellcheck disable=SC2034  # test_under finds them by name.
readonly asan_tests=(
  //test/api:api_test
  //test/c_api:c_api_on_stand_in_13_0
  //test/fuzz:seeds_test
  //test/oracle:oracle_test
  //test/pause:pause_test
  //test/pool:all
) tsan_tests=(
  //test/api:api_on_stand_in_13_0
  //test/c_api:c_api_on_stand_in_13_0
  //test/oracle:oracle_test
  //test/pool:biased_lock_test
  //test/statistics:statistics_test
)

# Prints "passed", "failed" or "skipped", the name and any reason for each case of a JUnit report.
list_cases() {
  xmlstarlet select --text --template --match '//testcase' \
    --if 'failure or error' --output failed \
    --elif 'skipped or @status="notrun"' --output skipped \
    --else --output passed --break \
    --output $'\t' --value-of 'concat(@classname, ".", @name)' \
    --output $'\t' --value-of 'normalize-space(skipped/@message)' --nl "$1" || true
}

# Prints the label, the status and the report of each test program that ran, from Bazel's events.
list_runs() {
  jq --raw-output 'select(.testResult) | [
      .id.testResult.label,
      .testResult.status,
      (.testResult.testActionOutput[]? | select(.name == "test.xml") | .uri | ltrimstr("file://"))
    ] | @tsv' "$1"
}

# Prints the lines of list_cases, each after its program's label. A program that did not build, or
# that failed outside any case, counts as one failed case.
list_outcomes() {
  local events=$1 label status report cases runs
  runs=$(list_runs "$events")
  while IFS=$'\t' read -r label status report; do
    [[ -n $label ]] || continue
    # The report's place comes as a URI, with percent escapes.
    cases=$(list_cases "$(printf '%b' "${report//%/\\x}")")
    [[ -z $cases ]] || awk -v label="$label" '{ print label "\t" $0 }' <<<"$cases"
    if [[ $status != PASSED ]] && ! grep -q '^failed' <<<"$cases"; then
      printf '%s\tfailed\t(%s)\n' "$label" "$status"
    fi
  done <<<"$runs"
  jq --raw-output 'select(.id.targetCompleted and (.completed.success | not))
    | "\(.id.targetCompleted.label)\tfailed\t(did not build)"' "$events" | sort -u
}

# Fails if any case did, if none passed, or if a runner failed for a reason of its own.
summarize() {
  awk -F '\t' -v runner_status="$1" '
    $2 == "passed" { ++passed }
    $2 == "failed" { failures[++failed] = $1 " " $3 }
    $2 == "skipped" {
      sub(/^[^ ]+:[0-9]+:? */, "", $4)  # GoogleTest puts the file and line first.
      group = $1 ": " ($4 == "" ? "no reason given" : $4)
      if (!(group in skips)) groups[++group_count] = group
      ++skips[group]
    }
    END {
      if (!failed && runner_status) failures[++failed] = "a test runner exited with status " runner_status
      if (!failed && !passed) failures[++failed] = "no test ran"
      for (i = 1; i <= group_count; ++i) print "skipped " skips[groups[i]] " in " groups[i]
      for (i = 1; i <= failed; ++i) print "FAILED " failures[i]
      printf "%d passed, %d failed\n", passed, failed
      exit failed > 0
    }'
}

# Usage: test_with RUNNER ARG...
# Runs `RUNNER ARG...`, which is a `bazel test`, and prints only the lines of list_outcomes. Cached
# results bring their reports, so they count too.
test_with() {
  local events cache_flags status=0
  events=$(mktemp)
  mapfile -t cache_flags < <(print_test_cache_flags)
  # Bazel checks a compiler's inputs without the sandbox too.
  "$@" --keep_going --build_event_json_file="$events" --strategy=CppCompile=local \
    "${cache_flags[@]}" >&2 || status=$?
  list_outcomes "$events"
  rm -f "$events"
  return "$status"
}

# Usage: test_under asan|tsan
test_under() {
  local -n tests=$1_tests
  test_with run_bazel_with_clang test "clang_$1" --build_tests_only "${tests[@]}" | sed "s/^/$1 /"
}

run_sanitizers() {
  local name outcomes='' status=0
  (($# > 0)) || set -- asan tsan
  for name; do [[ $name == [at]san ]] || die "sanitize takes asan, tsan, or both"; done
  set_up_tests
  need_sanitizers
  for name; do outcomes+=$'\n'$(test_under "$name") || status=$?; done
  summarize "$status" <<<"$outcomes"
}

# Prints the lines of list_outcomes for Bazel's tests, the packages and the sanitizers.
list_all_outcomes() {
  local name status=0
  test_with run_bazel test //... || status=$?
  "$root/test/install/routes.sh" || status=$?
  for name in asan tsan; do test_under "$name" || status=$?; done
  return "$status"
}

run_tests() {
  set_up_tests
  local outcomes status=0
  if (($# == 0)); then
    # First, since what is installed is part of the cache's keys.
    need_sanitizers
    outcomes=$(list_all_outcomes) || status=$?
  else
    outcomes=$(test_with run_bazel test "$@" //...) || status=$?
    outcomes+=$'\n./dev test\tskipped\tall\tthe packages and the sanitizers are tested only without flags'
  fi
  summarize "$status" <<<"$outcomes"
}
