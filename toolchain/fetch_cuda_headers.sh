#!/usr/bin/env bash
# Usage: fetch_cuda_headers.sh VERSION FOLDER
# Takes cuda.h and cudaTypedefs.h out of NVIDIA's wheel, which stays in FOLDER/wheel.
set -euo pipefail

declare -A requirements=([12.1]=nvidia-cuda-runtime-cu12==12.1.105 [13.0]=nvidia-cuda-runtime==13.0.96)
folder=$2
work=$folder/unfinished

# The wheel is only unpacked, never installed, so a system-managed Python has no objection. Its
# headers suit every processor, but the oldest was published for x86-64 alone.
rm -rf "$work" "$folder/wheel"
python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
  --platform manylinux1_x86_64 --platform manylinux2014_x86_64 \
  --dest "$work/wheel" "${requirements[$1]}" >&2
python3 -m zipfile --extract "$work"/wheel/*.whl "$work"
mv "$work"/nvidia/*/include/{cuda.h,cudaTypedefs.h} "$work/wheel" "$folder"
rm -r "$work"
