# shellcheck shell=bash
# Part of ./dev: finds or installs the tools. Nothing here needs the network once they are present.

: "${root:?this file is sourced by ./dev}"

readonly build_packages=(
  g++ libbenchmark-dev libcli11-dev libcsv-dev libfmt-dev libjemalloc-dev libze-dev
  nlohmann-json3-dev
)
readonly test_packages=(
  cmake dpkg-dev git jq libgmock-dev libgtest-dev librapidcheck-dev make pkgconf unzip xmlstarlet
)

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

run_bazel() { (cd "$root" && "${BAZEL:-bazel}" "$@"); }

# Usage: ask_bazel query|aquery ARG...
ask_bazel() { run_bazel "$1" --noshow_progress --ui_event_filters=-info "${@:2}"; }

apt_get() {
  local sudo=()
  if ((EUID != 0)); then
    has sudo || die "there is no sudo; as root, run: apt-get $*"
    sudo=(sudo)
  fi
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q "$@" >&2
}

update_package_lists() {
  # One unreachable source fails the update, though the others may hold all that we need.
  [[ -v package_lists_updated ]] || apt_get update || say "apt-get update failed; going on"
  package_lists_updated=1
}

need_packages() {
  if ! has dpkg-query; then
    say "not Debian or Ubuntu; assuming that the equivalents of these are installed: $*"
    return
  fi
  local package missing=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -x installed >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing ${missing[*]}"
  update_package_lists
  apt_get install -y --no-install-recommends "${missing[@]}"
}

need_cuda_headers() {
  local folder=$root/toolchain/cuda/$1
  [[ -f $folder/cuda.h && -d $folder/wheel ]] && return
  python3 -m pip --version &>/dev/null || need_packages ca-certificates python3-pip
  say "fetching cuda.h of CUDA $1"
  "$root/toolchain/fetch_cuda_headers.sh" "$1" "$folder"
}

print_python_headers() { python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'; }

has_python_headers() { [[ -f $(print_python_headers)/Python.h ]]; }

# Takes further packages to install.
# shellcheck disable=SC2120
set_up_build() {
  local packages=("${build_packages[@]}" "$@")
  [[ -n ${BAZEL:-} ]] || has bazel || packages+=(bazel-bootstrap)
  need_packages "${packages[@]}"
  need_cuda_headers 12.1
  need_cuda_headers 13.0
}

set_up_tests() {
  set_up_build "${test_packages[@]}"
  # Here, since the fetches run side by side, and only one of them could use apt.
  python3 -c 'import ensurepip, pip' 2>/dev/null || need_packages ca-certificates python3-{pip,venv}
  has_python_headers || need_packages python3-dev
  local script fetch fetches=() status=0
  for script in "$root"/toolchain/*/fetch.sh; do
    # shellcheck source=/dev/null
    source "$script" &
    fetches+=($!)
  done
  # Ubuntu has it only as a snap, which cannot read Bazel's files. Without it, its tests skip.
  if grep -qsx ID=debian /etc/os-release; then need_packages chromium; fi
  for fetch in "${fetches[@]}"; do wait "$fetch" || status=1; done
  ((status == 0)) || die "could not fetch what the tests need"
}

# Usage: need_llvm_tool VARIABLE TOOL VERSION...
# Sets the variable to the first of the tool's versions that is here or that apt offers.
need_llvm_tool() {
  local -n command=$1
  local tool=$2 version
  for version in "${@:3}"; do
    command=$tool-$version
    has "$command" && return
    has apt-cache || continue
    update_package_lists
    if apt-cache show "$command" 2>/dev/null | grep '^Package:' >/dev/null; then
      need_packages "$command"
      return
    fi
  done
  die "apt offers no $tool of version 16 or newer"
}

# Usage: run_python_tool NAME VERSION ARG...
# Runs a program from PyPI, in a virtual environment of its own.
run_python_tool() {
  local prefix=$root/.tools/$1-$2
  if [[ ! -x $prefix/bin/$1 ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages ca-certificates python3-venv
    say "installing $1 $2"
    python3 -m venv --clear "$prefix"
    "$prefix/bin/pip" install --quiet --disable-pip-version-check "$1==$2" >&2
  fi
  PATH=$prefix/bin:$PATH "$prefix/bin/$1" "${@:3}"
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# Usage: install_from_conda_forge PREFIX PACKAGE...
install_from_conda_forge() {
  say "installing ${*:2} from conda-forge"
  rm -rf "$1"
  "$(find_conda)" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge \
    "${@:2}" >&2
}

# apt has no buildifier. Without a conda client it stays missing, which only CI treats as an error.
need_buildifier() {
  local prefix=$root/.tools/buildifier
  PATH=$PATH:$prefix/bin
  has buildifier && return
  if find_conda >/dev/null; then
    install_from_conda_forge "$prefix" buildifier=8
    return
  fi
  [[ -z ${CI:-} ]] || die "put buildifier, or micromamba to fetch it, on PATH"
  say "skipping Bazel files: put buildifier, or micromamba to fetch it, on PATH"
}
