# shellcheck shell=bash
# Part of ./dev: runs the tests, and counts test cases where Bazel counts only programs.

: "${root:?this file is sourced by ./dev}"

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

run_tests() {
  set_up_tests
  local events outcomes status=0
  events=$(mktemp)
  # Not cached, since Bazel cannot see whether a GPU has come or gone.
  run_bazel test --keep_going --nocache_test_results --build_event_json_file="$events" "$@" //... ||
    status=$?
  outcomes=$(list_outcomes "$events")
  rm -f "$events"
  if (($# == 0)); then
    outcomes+=$'\n'$("$root/test/install/routes.sh") || status=$?
  else
    outcomes+=$'\ntest/install/routes.sh\tskipped\tall\tthe packages are tested only without flags'
  fi
  summarize "$status" <<<"$outcomes"
}
