# shellcheck shell=bash
# Part of ./dev: makes the Python wheel.

build_wheel() {
  set_up_build
  # shellcheck source=toolchain/python/fetch.sh
  source "${root:?}/toolchain/python/fetch.sh"
  run_bazel build //src/python:site
  (cd "$root" && toolchain/python/pack_wheel.sh bazel-bin/src/python/site "$1")
}
