# shellcheck shell=bash
# Part of ./dev: DPC++ and Intel's OpenCL runtime for the CPU, and the SYCL tests that run on them.
# Both are under Intel's own licence, and nothing that is installed or packaged has any of them.

: "${root:?this file is sourced by ./dev}"

readonly dpcpp_version=2025.3.2
# In the cache, since it is too large for each checkout to have its own.
readonly dpcpp_prefix=${cache:-$root/.tools}/dpcpp-$dpcpp_version

need_dpcpp() {
  if [[ ! -e $dpcpp_prefix/installed ]]; then
    find_conda >/dev/null || die "DPC++ comes from conda-forge: put micromamba, mamba or conda on PATH"
    install_from_conda_forge "$dpcpp_prefix" {dpcpp_impl_linux-64,intel-opencl-rt}="$dpcpp_version"
    touch "$dpcpp_prefix/installed"
  fi
  echo "$dpcpp_prefix" >"$root/toolchain/dpcpp/prefix"
}

# Usage: tidy_sycl_sources FOLDER
# As the host's compiler sees them. The headers are checked through them.
tidy_sycl_sources() {
  local sources
  mapfile -t sources < <(ask_bazel query 'labels(srcs, kind(sycl_program, //...))' | sed 's|^//||; s|:|/|')
  jq --null-input --arg root "$root" --arg headers "$dpcpp_prefix/include" '[$ARGS.positional[]
    | {directory: $root, file: ., arguments: ["clang++", "-std=c++17", "-I.", "-Isrc/include",
      "-isystem", $headers, "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", "-c", .]}]' \
    --args "${sources[@]}" >"$1/compile_commands.json"
  (cd "$root" && toolchain/run_tidy.py --tidy="${clang_tidy:?}" --database="$1" \
    --cache="${cache:+$cache/clang-tidy}" -- "${sources[@]}")
}

# Prints the lines of list_outcomes, and one for clang-tidy.
list_sycl_outcomes() {
  local folder targets status=0
  mapfile -t targets < <(ask_bazel query 'attr(tags, "\bsycl\b", //...)')
  test_with run_bazel test "${targets[@]}" || status=$?
  folder=$(mktemp -d)
  tidy_sycl_sources "$folder" >&2 || printf './dev sycl\tfailed\t(clang-tidy)\n'
  rm -r "$folder"
  return "$status"
}

run_sycl() {
  local outcomes status=0
  [[ ${1:-bench} == bench ]] || die "sycl takes nothing, or bench and Google Benchmark's flags"
  set_up_build jq libgmock-dev libgtest-dev xmlstarlet
  need_dpcpp
  if (($# > 0)); then
    run_bazel run //bench/sycl -- "${@:2}"
    return
  fi
  need_llvm_tool clang_tidy clang-tidy {22..16}
  outcomes=$(list_sycl_outcomes) || status=$?
  summarize "$status" <<<"$outcomes"
}
