# shellcheck shell=bash
# Part of ./dev: builds with clang, for libFuzzer and for sanitizers. Unlike g++ it can instantiate
# templates ahead, in a precompiled header, which saves most of a source file's time.

: "${root:?this file is sourced by ./dev}"

# The tests' kernels, which go over gigabytes, and so are always optimised.
readonly byte_loops='test/(busy[/:]host_kernels|cuda_stand_in/driver[/:]pattern)\.cpp'

# A precompiled header holds full paths. Under this name for the current folder they are the same in
# every checkout, and so is all that Bazel caches by them.
readonly any_checkout=/proc/self/cwd

# Sets `clang` to the newest, as for clang-tidy, which brings it along.
need_clang() { need_llvm_tool clang clang {22..16}; }

need_sanitizers() {
  need_clang
  # The second has the symbolizer, for the stacks in reports.
  need_packages "libclang-rt-${clang#*-}-dev" "llvm-${clang#*-}"
}

# Prints the headers that clang parses once for all sources: the API, the engine, and whatever else
# ten of the library's files include. The g++ build goes without, and so shows that each source
# includes what it uses.
list_common_headers() {
  printf '%s\n' streampool/streampool.hpp pool/pool.hpp
  grep -rhoP --include='*.[ch]pp' '^#include "\K(pool|src)/[^"]+' "$1/pool" "$1/src" |
    LC_ALL=C sort | uniq -c | awk '$1 >= 10 { print $2 }'
}

# Usage: precompile_library FOLDER TREE COMPILER FLAG...
# Run it where the paths in the flags mean what they do to Bazel. It prints the result's path. Bazel
# cannot see into that file, so its name changes with what it holds.
precompile_library() {
  local folder=$1 output
  rm -rf "$folder" && mkdir -p "$folder" || return
  list_common_headers "$2" | sed 's/.*/#include "&"/' >"$folder/library.hpp"
  echo '#include "toolchain/precompiled.hpp"' >>"$folder/library.hpp"
  env PWD="$any_checkout" "${@:3}" -fpch-instantiate-templates -Xclang -fno-pch-timestamp \
    -xc++-header "$folder/library.hpp" -o "$folder/new" || return
  output=$folder/$(sha256sum <"$folder/new" | cut -c-16).pch
  mv "$folder/new" "$output" && echo "$output"
}

# Usage: precompile_as_bazel_would FOLDER BAZEL_FLAG...
precompile_as_bazel_would() (
  local command
  cd "$root" || exit
  # Any of our libraries has the flags.
  mapfile -t command < <(
    ask_bazel aquery "${@:2}" --output=jsonproto 'mnemonic(CppCompile, //toolchain:fmt)' |
      jq --raw-output '.actions[0].arguments | .[:index("-c")]
        | (index("-MD") as $at | del(.[$at:$at + 3])) | .[]'
  )
  precompile_library "$1" . "${command[@]}" -isystem src/include -DSTREAMPOOL_PRECOMPILE_GTEST
)

# Usage: run_bazel_with_clang COMMAND CONFIG ARG...
# The outputs are under bazel-CONFIG-bin, apart from those of g++.
run_bazel_with_clang() {
  local clang header folder=toolchain/precompiled/$2
  need_sanitizers
  local flags=(
    --config="$2" --repo_env=CC="$clang" --platform_suffix="$2" --symlink_prefix="bazel-$2-"
    # So that Bazel takes the precompiled header's full paths for the system's.
    --repo_env=CPLUS_INCLUDE_PATH="$any_checkout"
  )
  mkdir -p "$root/$folder"
  {
    # Another ./dev would replace the header in the middle of the build.
    flock 9
    # Bazel's server, which outlives the command, must not inherit the lock.
    header=$(precompile_as_bazel_would "$folder" "${flags[@]}" 9>&-) || return
    run_bazel "$1" "${flags[@]}" --per_file_copt="\.cpp\$,-$byte_loops@-include-pch,$header" \
      --per_file_copt="$byte_loops@-O2" "${@:3}" 9>&-
  } 9>"$root/$folder.lock"
}
