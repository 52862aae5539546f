#!/usr/bin/env bash
# Usage: run_pytest.sh DRIVER FILE...
# Runs pytest for Bazel on the laid-out package. DRIVER is a libcuda.so.1 to use, or "-".
set -euo pipefail

if ldd src/python/site/streampool/lib/libstreampool.so.1 | grep -E 'lib[at]san' >/dev/null; then
  echo '<testsuite><testcase classname="pytest" name="all">
    <skipped message="Python cannot load a sanitized library"/></testcase></testsuite>' \
    >"$XML_OUTPUT_FILE"
  exit
fi

tools=$(dirname "$(realpath toolchain/python/venv/requirements.txt)")/bin
[[ $1 == - ]] || export LD_LIBRARY_PATH=$PWD/${1%/*}
export PYTHONPATH=$PWD/src/python/site:$PWD/test/python PYTHONDONTWRITEBYTECODE=1

exec "${STREAMPOOL_TEST_PYTHON:-$tools/python}" -m pytest -q -p no:cacheprovider \
  --basetemp="${TEST_TMPDIR:?this script is run by Bazel}/pytest" --junitxml="$XML_OUTPUT_FILE" \
  -k "${TESTBRIDGE_TEST_ONLY:-}" "${@:2}"
