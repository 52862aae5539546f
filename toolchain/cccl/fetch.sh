# shellcheck shell=bash
# Part of ./dev: nvcc, two releases of CCCL, and RMM, for the adapters' tests. About 110 MB.

: "${root:?this file is sourced by ./dev}"

need_cccl() {
  local wheels=(
    nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88
    nvidia-cuda-runtime==13.0.96
    nvidia-cuda-cccl==13.0.85                 # CCCL 3.0, with the older names of cuda::mr.
    librmm-cu13==26.10.0 rapids-logger==0.3.0 # RMM brings CCCL 3.5.
  )
  local folder=$root/toolchain/cccl/fetched wheel
  local work=$folder/wheels
  grep -qsxF "${wheels[*]}" "$folder/versions" && return
  say "fetching nvcc, CCCL and RMM"
  rm -rf "$folder"
  python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$work" "${wheels[@]}" >&2
  for wheel in "$work"/*.whl; do python3 -m zipfile --extract "$wheel" "$work"; done

  # Out of the toolkit, where nvcc would find it for every program.
  mv "$work/nvidia/cu13/include/cccl" "$folder/older"
  mv "$work/librmm/include/rapids" "$folder/current"
  mv "$work/nvidia/cu13" "$folder/toolkit"
  chmod +x "$folder"/toolkit/{,nvvm/}bin/*
  mv "$work"/{librmm,rapids_logger}/include/* "$folder/current"
  mv "$work"/{librmm,rapids_logger}/lib64/*.so "$folder"
  rm -r "$work" "$folder"/toolkit/{include/nv,lib/cmake,lib/libnvvm.so*}
  echo "${wheels[*]}" >"$folder/versions"
}

need_cccl
