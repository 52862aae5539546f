#!/usr/bin/env bash
# Usage: run.sh DRIVER VERSION PROGRAM FILTER MAY_SKIP [FLAG...]
# Runs a GoogleTest program against the stand-in. The program writes Bazel's JUnit report itself.
set -euo pipefail

readonly driver=$1 version=$2 program=$3 filter=$4 may_skip=$5
readonly report=${XML_OUTPUT_FILE:?this script is run by Bazel}

export CUDA_STAND_IN_VERSION=$version
LD_LIBRARY_PATH=$PWD/$(dirname "$driver")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH

# Bazel's --test_filter replaces the target's own.
"$program" --gtest_filter="${TESTBRIDGE_TEST_ONLY:-$filter}" "${@:6}"

list_cases() {
  xmlstarlet select --text --template --match "//testcase[$1]" \
    --value-of 'concat(@classname, ".", @name)' --nl "$report" || true
}

status=0
if [[ -z ${TESTBRIDGE_TEST_ONLY:-} && -z $(list_cases '@result="completed"') ]]; then
  echo "no case ran against the stand-in" >&2
  status=1
fi
for name in $(list_cases '@result="skipped"'); do
  if [[ $name != @(${may_skip//:/|}) ]]; then
    echo "$name skipped, though the stand-in has two devices" >&2
    status=1
  fi
done
exit "$status"
