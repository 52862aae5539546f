#!/usr/bin/env bash
# Usage: bench/build_pytorch_shim.sh OUTPUT.so
# Compiles pytorch_shim.cpp against python3's PyTorch, for `streampool bench --peer OUTPUT.so`.
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 2
}

(($# == 1)) || fail "usage: $0 OUTPUT.so"

# Importing torch takes seconds; finding it does not.
torch=$(python3 -c 'from importlib.util import find_spec
print(find_spec("torch").submodule_search_locations[0])' 2>/dev/null) ||
  fail "python3 has no PyTorch"
[[ -f $torch/lib/libc10_cuda.so ]] || fail "the PyTorch in $torch was built without CUDA"

cuda=${CUDA_HOME:-/usr/local/cuda}
if [[ -z ${CUDA_HOME:-} ]] && nvcc=$(command -v nvcc); then
  beside_nvcc=$(dirname "$(realpath "$nvcc")")/..
  [[ ! -f $beside_nvcc/include/cuda_runtime.h ]] || cuda=$beside_nvcc
fi
[[ -f $cuda/include/cuda_runtime.h || -f /usr/include/cuda_runtime.h ]] ||
  fail "PyTorch's headers need a CUDA toolkit: put nvcc on PATH, or set CUDA_HOME"

g++ -std=c++20 -O2 -fPIC -shared -I"$(dirname "$0")/.." -I"$torch/include" -I"$cuda/include" \
  "$(dirname "$0")/pytorch_shim.cpp" -o "$1" \
  -L"$torch/lib" -Wl,-rpath,"$torch/lib" -Wl,--no-undefined -lc10_cuda -lc10
