#!/usr/bin/env bash
# Usage: build_for_pip.sh SCRATCH
# Builds the package into SCRATCH/site. Unlike ./dev it installs nothing on the system, and it leaves
# neither a Bazel server nor its outputs behind.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=toolchain/setup.sh
source "$root/toolchain/setup.sh"

lack() {
  printf 'streampool is built from source, and needs %s\n' "$1" >&2
  printf 'On Debian or Ubuntu: sudo apt-get install %s\n' "bazel-bootstrap ${build_packages[*]} python3-dev" >&2
  exit 1
}

has "${BAZEL:-bazel}" || lack "Bazel 4.2 or newer, as ${BAZEL:-bazel}"
has "${CC:-g++}" || lack "a C++20 compiler, as ${CC:-g++}"
# Libraries may come from anywhere, so the build itself is the check.
# shellcheck disable=SC2317
need_packages() { :; }
set_up_build
# shellcheck source=toolchain/python/extension_tools.sh
source "$root/toolchain/python/extension_tools.sh"
run_bazel --batch --output_base="$1/bazel" build --symlink_prefix="$1/link-" //src/python:site ||
  lack "the development packages below; the build failed as shown above"
cp -RL "$1/link-bin/src/python/site" "$1/site"
