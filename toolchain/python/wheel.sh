# shellcheck shell=bash
# Part of ./dev: makes the Python wheel.

build_python_package() {
  set_up_build
  # shellcheck source=toolchain/python/fetch.sh
  source "${root:?}/toolchain/python/fetch.sh"
  run_bazel build //src/python:site
}

build_wheel() {
  build_python_package
  (cd "$root" && toolchain/python/pack_wheel.sh bazel-bin/src/python/site "$1")
}
