# shellcheck shell=bash
# Part of ./dev and of pip's build: Cython, Python's headers and dlpack.h, for the extension.

need_extension_tools() {
  local folder=${root:?}/toolchain/python/fetched
  # Debian's dlpack.h is older than versioned capsules. DLPack's authors ship theirs in this wheel.
  local cython=cython==3.3.2 dlpack=apache-tvm-ffi==0.1.16
  local work=$folder/wheels python
  python=$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')
  grep -qsxF "$cython $dlpack $python" "$folder/versions" && return
  has_python_headers || need_packages python3-dev
  has_python_headers || die "Python.h is not in $(print_python_headers): install python3-dev"
  python3 -m pip --version &>/dev/null || need_packages ca-certificates python3-pip
  say "fetching Cython and dlpack.h"
  rm -rf "$folder"
  local download=(python3 -m pip download --quiet --disable-pip-version-check --no-deps
    --only-binary :all: --dest "$work")
  # Wheels that suit any machine, since they are only unpacked.
  "${download[@]}" --platform any --implementation py --python-version 3.10 "$cython" >&2
  "${download[@]}" --platform manylinux_2_28_x86_64 --python-version 3.11 "$dlpack" >&2
  python3 -m zipfile --extract "$work"/[cC]ython-*.whl "$folder/cython"
  python3 -m zipfile --extract "$work"/apache_tvm_ffi-*.whl "$work"
  cp -RL "$(print_python_headers)" "$folder/include"
  mv "$work/tvm_ffi/include/dlpack" "$folder/include"
  rm -r "$work"
  ln -s "$python" "$folder/python"
  echo "$cython $dlpack $python" >"$folder/versions"
}

need_extension_tools
