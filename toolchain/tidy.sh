# shellcheck shell=bash
# Part of ./dev: runs clang-tidy with Bazel's own compile commands.

: "${root:?this file is sourced by ./dev}"

# What every command is given in place of Bazel's flags for code generation. They are the same for
# all, so that one precompiled header suits them.
readonly tidy_flags=(
  -pthread -Wno-unknown-warning-option --no-system-header-prefix=streampool/
  # It takes every unique_ptr for an owner, though a timeline's pin frees nothing.
  -Wno-dangling-assignment-gsl
)

# Prints a compilation database with one command for each source file. It keeps assert(), and has
# the public headers checked, which Bazel passes as the system's.
print_compile_commands() {
  ask_bazel aquery --keep_going --output=jsonproto 'mnemonic(CppCompile, //...)' |
    jq --arg root "$root" --arg flags "${tidy_flags[*]}" '[.actions[].arguments
      | (index(["-include", "precompiled.hpp"]) as $at | if $at then del(.[$at, $at + 1]) else . end)
      | map(select(test("^-(f|O|D__(DATE|TIME)|[DU]_FORTIFY_SOURCE|DNDEBUG)") | not))
      | .[:1] + ["-Isrc/include"] + .[1:] + ($flags | split(" "))
      | {directory: $root, file: .[index("-c") + 1], arguments: .}]
      | unique_by(.file)'
}

# Adds, to the database on stdin, a command for each named header: that of the nearest source file.
# Left to guess one, clang-tidy ends it with "--", and takes the flags of .clang-tidy for files.
add_header_commands() {
  jq 'def shared_folders($other): [split("/"), ($other | split("/"))] | transpose
        | map(.[0] == .[1]) | index(false);
      map(select(.file | endswith(".cpp"))) as $sources
      | . + [$ARGS.positional[] | select(test("\\.h(pp)?$")) as $header
        | $sources | max_by([(.file | shared_folders($header)), (.arguments | length)])
        | .file as $source | .file = $header
        | .arguments |= map(if . == $source then "-xc++-header", $header else . end)]' --args "$@"
}

# Usage: precompile OUTPUT [FLAG...]
precompile() {
  : "${clang_tidy:?}"
  "${clang_tidy/-tidy/++}" -std=c++20 "${tidy_flags[@]}" "${@:2}" -fpch-instantiate-templates \
    -xc++-header toolchain/precompiled.hpp -o "$1"
}

# Makes the commands of the database on stdin use precompiled headers, which it puts in a folder.
add_precompiled_headers() {
  precompile "$1/product.pch"
  precompile "$1/test.pch" -DSTREAMPOOL_PRECOMPILE_GTEST
  jq --arg folder "$1" 'map(
    if (.arguments | map(select(startswith("-std="))) | last) != "-std=c++20" then .
    elif .arguments | index("-DSTREAMPOOL_PRECOMPILE_GTEST")
    then .arguments += ["-include-pch", $folder + "/test.pch"]
    else .arguments += ["-include-pch", $folder + "/product.pch"] end)'
}

# Usage: run_clang_tidy FOLDER COUNT_OF_NAMED_FILES [FLAG...]
# Checks cpp_files, by the commands that ask_bazel_for_lint left in the folder. Headers are checked
# through the sources that include them, and alone only when they are named.
run_clang_tidy() {
  local folder=$1 named=$2
  if ((named > 0)); then add_header_commands "${cpp_files[@]:?}"; else add_precompiled_headers "$folder"; fi \
    <"$folder/commands.json" >"$folder/compile_commands.json" || return
  toolchain/run_tidy.py --tidy="${clang_tidy:?}" --database="$folder" \
    --cache="${cache:+$cache/clang-tidy}" "${@:3}" -- "${cpp_files[@]}"
}
