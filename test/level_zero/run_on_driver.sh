#!/usr/bin/env bash
# Usage: run_on_driver.sh DRIVER PROGRAM [ARG...]. Run by level_zero_test, of rules.bzl.
set -euo pipefail

fail() {
  printf 'run_on_driver: %s\n' "$*" >&2
  exit 1
}

ZE_ENABLE_ALT_DRIVERS=$(realpath "$1")
export ZE_ENABLE_ALT_DRIVERS ZE_ENABLE_VALIDATION_LAYER=1
export ZE_ENABLE_PARAMETER_VALIDATION=${ZE_ENABLE_PARAMETER_VALIDATION:-1}
export ZE_TEST_DRIVER_LOG=$TEST_TMPDIR/violations
rm -f "$ZE_TEST_DRIVER_LOG"

# Bazel's --test_filter takes the place of the target's own.
"$2" --gtest_filter="${TESTBRIDGE_TEST_ONLY:-$ZE_TEST_FILTER}" \
  --gtest_output="xml:$XML_OUTPUT_FILE" "${@:3}"

if grep -E '<skipped message="[^"]*no [^ ]+ device:' "$XML_OUTPUT_FILE" >&2; then
  fail "cases skipped for want of a device"
fi
grep -q '<testcase .*result="completed"' "$XML_OUTPUT_FILE" || fail "no case ran"
if [[ -s $ZE_TEST_DRIVER_LOG && $ZE_TEST_ALLOW_VIOLATIONS == 0 ]]; then
  sort "$ZE_TEST_DRIVER_LOG" | uniq -c >&2
  fail "the program broke the driver's rules"
fi
