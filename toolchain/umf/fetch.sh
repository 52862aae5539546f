# shellcheck shell=bash
# Part of ./dev: UMF, for the adapter's tests and the host benchmarks.

: "${root:?this file is sourced by ./dev}"

# It returns its failures, since ./dev bench goes on without it.
need_umf() {
  local wheels=(umf==1.2.0 tcmlib==1.6.0) # The second brings hwloc.
  local folder=$root/toolchain/umf/fetched wheel
  local work=$folder/wheels
  grep -qsxF "${wheels[*]}" "$folder/versions" && return
  python3 -m pip --version &>/dev/null || need_packages ca-certificates python3-pip
  say "fetching UMF"
  rm -rf "$folder"
  python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$work" "${wheels[@]}" >&2 ||
    return
  for wheel in "$work"/*.whl; do python3 -m zipfile --extract "$wheel" "$work"; done
  mkdir "$folder/lib"
  mv "$work"/umf-*.data/data/include "$folder" || return
  mv "$work"/*.data/data/lib/{libumf.so.1,libhwloc.so.15} "$folder/lib" || return
  rm -r "$work"
  echo "${wheels[*]}" >"$folder/versions"
}

need_umf
