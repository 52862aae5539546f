# shellcheck shell=bash
# Part of ./dev: builds with clang, for libFuzzer and for sanitizers. Unlike g++ it can instantiate
# templates ahead, in a precompiled header, which saves most of a source file's time.

: "${root:?this file is sourced by ./dev}"

# The tests' kernels, which go over gigabytes, and so are always optimised.
readonly byte_loops='test/(busy[/:]host_kernels|cuda_stand_in/driver[/:]pattern)\.cpp'

# Sets `clang` to the newest, as for clang-tidy, which brings it along.
need_clang() { need_llvm_tool clang clang {22..16}; }

# Usage: precompile_library OUTPUT COMPILER FLAG...
# For the tree in the current folder.
precompile_library() {
  "${@:2}" -fpch-instantiate-templates -Xclang -fno-pch-timestamp \
    -xc++-header toolchain/precompiled_library.hpp -o "$1"
}

# Usage: precompile_as_bazel_would FOLDER BAZEL_FLAG...
# Prints the result's path. Bazel cannot see into it, so its name changes with what it holds.
precompile_as_bazel_would() (
  local command output
  cd "$root" || exit
  mapfile -t command < <(
    run_bazel aquery "${@:2}" --output=jsonproto --noshow_progress --ui_event_filters=-info \
      'inputs("src/api/pool.cpp", mnemonic(CppCompile, //src/api))' |
      jq --raw-output '.actions[0].arguments | .[:index("-c")]
        | (index("-MD") as $at | del(.[$at:$at + 3])) | .[]'
  )
  rm -rf "$1" && mkdir -p "$1" || exit
  precompile_library "$1/new" "${command[@]}" -DSTREAMPOOL_PRECOMPILE_GTEST || exit
  output=$1/$(sha256sum <"$1/new" | cut -c-16).pch
  mv "$1/new" "$output" && echo "$output"
)

# Usage: run_bazel_with_clang COMMAND CONFIG ARG...
# The outputs are under bazel-CONFIG-bin, apart from those of g++.
run_bazel_with_clang() {
  local clang header
  need_clang
  # The second has the symbolizer, for the stacks in reports.
  need_packages "libclang-rt-${clang#*-}-dev" "llvm-${clang#*-}"
  local flags=(
    --config="$2" --repo_env=CC="$clang" --platform_suffix="$2" --symlink_prefix="bazel-$2-"
    # So that Bazel takes the precompiled header's full paths for the system's.
    --repo_env=CPLUS_INCLUDE_PATH="$root"
  )
  mkdir -p "$root/.tools"
  {
    # Another ./dev would replace the header in the middle of the build.
    flock 9
    # Bazel's server, which outlives the command, must not inherit the lock.
    header=$(precompile_as_bazel_would "$root/.tools/precompiled-$2" "${flags[@]}" 9>&-) || return
    run_bazel "$1" "${flags[@]}" --per_file_copt="\.cpp\$,-$byte_loops@-include-pch,$header" \
      --per_file_copt="$byte_loops@-O2" "${@:3}" 9>&-
  } 9>"$root/.tools/precompiled-$2.lock"
}
