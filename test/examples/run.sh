#!/usr/bin/env bash
# Usage: run.sh PROGRAM [DRIVER]
# A program that exits with 77 has skipped, and its last line says why.
set -uo pipefail

readonly program=$1 driver=${2:-}
[[ -z $driver ]] || export LD_LIBRARY_PATH=$PWD/${driver%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

output=$("$program" 2>&1)
status=$?
echo "$output"
((status == 77)) || exit "$status"

cat >"${XML_OUTPUT_FILE:?this script is run by Bazel}" <<END
<testsuite><testcase name="${program##*/}">
<skipped message="$(tail -n 1 <<<"$output" | tr -d '<&"')"/>
</testcase></testsuite>
END
