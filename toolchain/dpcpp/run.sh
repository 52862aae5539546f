#!/usr/bin/env bash
# Usage: run.sh PROGRAM [ARGUMENT...]
# Runs a SYCL program on the CPU, from its Bazel runfiles.
set -euo pipefail

prefix=$(<toolchain/dpcpp/prefix)
export LD_LIBRARY_PATH=$PWD/src:$prefix/lib
export ONEAPI_DEVICE_SELECTOR=${ONEAPI_DEVICE_SELECTOR:-opencl:cpu}
# Or the loader would look for the machine's OpenCL drivers instead.
export OCL_ICD_VENDORS=$prefix/etc/OpenCL/vendors
exec "$@"
