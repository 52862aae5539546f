# shellcheck shell=bash
# Part of ./dev: lint and the tests, side by side.

: "${root:?this file is sourced by ./dev}"

# The tests leave a core idle whenever they wait, or Bazel analyzes. Lint takes only that time, so
# it cannot slow a test that has a deadline. The tests' count ends the output.
run_ci() {
  local lint outcomes status=0
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  # Both would need apt and Bazel, which serve one caller at a time.
  select_files
  set_up_lint
  need_sanitizers
  need_dpcpp
  ask_bazel_for_lint "$scratch"

  touch "$scratch/testing"
  (
    trap - INT # A background job would ignore it.
    run_linters "$scratch" 0 --yield-while="$scratch/testing"
  ) &>"$scratch/lint.log" &
  lint=$!
  outcomes=$(list_all_outcomes) || status=$?
  outcomes+=$'\n'$(list_sycl_outcomes) || status=$?
  rm "$scratch/testing"

  wait "$lint" || outcomes+=$'\n./dev lint\tfailed\t(see above)'
  cat "$scratch/lint.log" >&2
  summarize "$status" <<<"$outcomes"
}
