# shellcheck shell=bash
# Part of ./dev: Intel's Level Zero driver as Debian 12 has it, unpacked and not installed.

: "${root:?this file is sourced by ./dev}"

# Where apt does not offer that version, it fetches nothing, and the tests skip.
need_intel_driver() {
  local folder=$root/toolchain/intel_driver/fetched version package library
  local work=$folder/packages
  [[ -f $folder/version ]] && return
  has apt-cache && has dpkg-deb || return 0
  version=$(apt-cache madison intel-opencl-icd | awk '$3 ~ /^22\.43\./ { print $3; exit }')
  [[ -n $version ]] || return 0
  say "fetching Intel's Level Zero driver"
  rm -rf "$folder"
  mkdir -p "$work" "$folder/lib"
  # Unlike an installation, this takes no lock. Apt's own user could not write to the folder.
  (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
    "intel-opencl-icd=$version" libigdgmm12 >&2) || return
  for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work" || return; done
  for library in libze_intel_gpu.so.1 libigdgmm.so.12; do
    cp --dereference "$work"/usr/lib/*/"$library" "$folder/lib" || return
  done
  rm -r "$work"
  echo "$version" >"$folder/version"
}

need_intel_driver
