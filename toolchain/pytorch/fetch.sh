# shellcheck shell=bash
# Part of ./dev: the allocators' headers of the oldest and the newest PyTorch, to compile and lint
# the adapter. About 200 MB.

: "${root:?this file is sourced by ./dev}"

# The wheels for macOS have the same headers as those for Linux, at a fraction of the size.
need_pytorch_headers() {
  local folder=$root/toolchain/pytorch/fetched/$1 requirement=$2
  local work=$folder/wheel
  local host_allocator=ATen/core/CachingHostAllocator.h
  grep -qsxF "$requirement" "$folder/version" && [[ -f $folder/$host_allocator ]] && return
  say "fetching the headers of $requirement"
  rm -rf "$folder"
  python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$work" \
    --platform macosx_14_0_arm64 --python-version 3.12 "$requirement" >&2
  unzip -q "$work"/*.whl 'torch/include/c10/*' 'torch/include/torch/headeronly/*' \
    "torch/include/$host_allocator" -d "$work"
  mv "$work"/torch/include/* "$folder"
  rm -r "$work"
  echo "$requirement" >"$folder/version"
}

need_pytorch_headers oldest torch==2.11.0
need_pytorch_headers newest torch==2.16.0
