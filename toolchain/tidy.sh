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
  run_bazel aquery --keep_going --output=jsonproto --noshow_progress --ui_event_filters=-info \
    'mnemonic(CppCompile, //...)' |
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

# Usage: run_clang_tidy COUNT_OF_NAMED_FILES FILE...
# Headers are checked through the sources that include them, and alone only when they are named.
run_clang_tidy() {
  local named=$1 database file built status=0
  shift
  # The newest, which takes half the time since it no longer searches the system's headers.
  need_llvm_tool clang_tidy clang-tidy {22..16}
  # One for each run, since it depends on the files named.
  database=$(mktemp -d)
  print_compile_commands |
    if ((named > 0)); then add_header_commands "$@"; else add_precompiled_headers "$database"; fi \
      >"$database/compile_commands.json" || status=1
  built=$(jq --raw-output '.[].file' "$database/compile_commands.json")
  # On jemalloc it takes a fifth less time.
  for file; do
    if grep -qFx "$file" <<<"$built"; then
      # The path analyzer takes minutes to follow the branches in GoogleTest's macros.
      [[ $file != test/* ]] || printf -- '--checks=-clang-analyzer-* '
      printf '%q\n' "$file"
    elif [[ $file == *.c || $file == *.cpp ]]; then
      say "clang-tidy skips $file, which Bazel does not build"
    fi
  done |
    xargs --no-run-if-empty --max-lines=1 --max-procs="$(nproc)" \
      env LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=thp:always,dirty_decay_ms:-1 \
      "${clang_tidy:?}" --quiet -p "$database" 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d' || status=1
  rm -r "$database"
  return "$status"
}
