#!/usr/bin/env bash
# Usage: run.sh PROGRAM. Run by intel_driver_test, of rules.bzl.
set -euo pipefail

program=$PWD/$1
libraries=$PWD/toolchain/intel_driver/fetched/lib

if [[ ! -f $libraries/libze_intel_gpu.so.1 ]]; then
  cat >"$XML_OUTPUT_FILE" <<EOF
<testsuites><testsuite name="IntelDriver"><testcase classname="IntelDriver" name="All">
<skipped message="Intel's driver was not fetched: it takes Debian 12's intel-opencl-icd"/>
</testcase></testsuite></testsuites>
EOF
  exit 0
fi

export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export ZE_ENABLE_ALT_DRIVERS=$libraries/libze_intel_gpu.so.1
export ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1
# Receiver 1 writes commands to a file in the working folder. Never use 2 or 4: they open a socket.
export NEOReadDebugKeys=1 SetCommandStreamReceiver=1
# Without preemption, the driver does not need its compiler.
export ForcePreemptionMode=1

scratch=$(mktemp --directory "$TEST_TMPDIR/commands.XXXXXX")
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
ulimit -f $((512 * 1024)) # In KiB. A command takes about 3 MiB.

# Bazel's --test_filter takes the place of the target's own.
"$program" --gtest_filter="${TESTBRIDGE_TEST_ONLY:-$ZE_TEST_FILTER}" --gtest_output="xml:$XML_OUTPUT_FILE"

if grep '<skipped' "$XML_OUTPUT_FILE" >&2 ||
  ! grep -q '<testcase .*result="completed"' "$XML_OUTPUT_FILE"; then
  echo "run.sh: cases skipped, or none ran" >&2
  exit 1
fi
