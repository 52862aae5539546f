# shellcheck shell=bash
# Part of ./dev: builds with clang, for libFuzzer and for sanitizers. Unlike g++ it can instantiate
# templates ahead, in a precompiled header, which saves most of a source file's time.

: "${root:?this file is sourced by ./dev}"

# Usage: precompile_library CONFIG BAZEL_FLAG...
# Prints the path of a header that is compiled as the library is with these flags. Bazel cannot see
# into it, so its name changes with its content.
precompile_library() {
  local folder=$root/.tools/precompiled-$1 command output
  mapfile -t command < <(
    run_bazel aquery "${@:2}" --output=jsonproto --noshow_progress --ui_event_filters=-info \
      'inputs("src/pool.cpp", mnemonic(CppCompile, //src:internal))' |
      jq --raw-output '.actions[0].arguments | .[:index("-c")]
        | (index("-MD") as $at | del(.[$at:$at + 3])) | .[]'
  )
  rm -rf "$folder" && mkdir -p "$folder" || return
  (cd "$root" && "${command[@]}" -DSTREAMPOOL_PRECOMPILE_GTEST -fpch-instantiate-templates \
    -Xclang -fno-pch-timestamp -xc++-header toolchain/precompiled_library.hpp -o "$folder/new") || return
  output=$folder/$(cd "$root" && cat "$folder/new" pool/{,*/}*.hpp src/{,*/,include/*/}*.hpp | sha256sum | cut -c-16).pch
  mv "$folder/new" "$output" && echo "$output"
}

# Usage: run_bazel_with_clang COMMAND CONFIG ARG...
# The outputs are under bazel-CONFIG-bin, apart from those of g++.
run_bazel_with_clang() {
  local clang header
  # The newest, as for clang-tidy, which brings it along.
  need_llvm_tool clang clang {22..16}
  # The second has the symbolizer, for the stacks in reports.
  need_packages "libclang-rt-${clang#*-}-dev" "llvm-${clang#*-}"
  local flags=(
    --config="$2" --repo_env=CC="$clang"
    --platform_suffix="$2" --symlink_prefix="bazel-$2-"
    # So that Bazel takes the precompiled header's full paths for the system's.
    --repo_env=CPLUS_INCLUDE_PATH="$root"
  )
  header=$(precompile_library "$2" "${flags[@]}") || return
  run_bazel "$1" "${flags[@]}" --per_file_copt="\.cpp\$@-include-pch,$header" "${@:3}"
}
