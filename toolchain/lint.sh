# shellcheck shell=bash
# Part of ./dev: the linters and formatters.

: "${root:?this file is sourced by ./dev}"

# These of buildifier's warnings ask for rule sets that Bazel would have to download.
readonly ignored_warnings=(
  -native-cc-{binary,library,test,toolchain,toolchain-suite}
  -native-java-{binary,import,library,runtime,toolchain}
  -native-sh-{binary,library,test}
  -native-py
)

# Sorts the named files, or else all that git does not ignore, into cpp_files, bazel_files and
# shell_files, and moves to the root, to which their paths are relative.
select_files() {
  local file files=()
  for file; do
    [[ -f $file ]] || die "no such file: $file"
    files+=("$(realpath --relative-to="$root" -- "$file")")
  done
  cd "$root" || exit
  if (($# == 0)); then
    mapfile -d '' files < <(git ls-files -z --cached --others --exclude-standard)
    ((${#files[@]} > 0)) || die "git lists no files here"
  fi
  cpp_files=() bazel_files=() shell_files=()
  for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    case /$file in
      *.c | *.h | *.cpp | *.hpp | *.cu) cpp_files+=("$file") ;;
      */BUILD | */WORKSPACE | *.bazel | *.bzl) bazel_files+=("$file") ;;
      *.sh | /dev | /.ci/run) shell_files+=("$file") ;;
    esac
  done
}

need_formatters() {
  ((${#cpp_files[@]} == 0)) || need_llvm_tools
  ((${#bazel_files[@]} == 0)) || need_buildifier
  has buildifier || bazel_files=()
}

# Prints a compilation database with Bazel's own commands, one for each source file, less the flags
# that clang objects to.
print_compile_commands() {
  run_bazel aquery --keep_going --output=jsonproto --noshow_progress --ui_event_filters=-info \
    'mnemonic(CppCompile, //...)' |
    jq --arg root "$root" '[.actions[].arguments
      | map(select(test("^-fno-canonical-system-headers|^-D__(DATE|TIME)") | not))
      | {directory: $root, file: .[index("-c") + 1], arguments: .}]
      | unique_by(.file)'
}

# Adds, to the database on stdin, a command for each named header: that of the nearest source file.
# Left to guess one, clang-tidy ends it with "--", and takes the flags of .clang-tidy for files.
add_header_commands() {
  jq 'def shared_folders($other): [split("/"), ($other | split("/"))] | transpose
        | map(.[0] == .[1]) | index(false);
      . as $sources | . + [$ARGS.positional[] | select(endswith(".hpp")) as $header
        | $sources | max_by([(.file | shared_folders($header)), (.arguments | length)])
        | .file as $source | .file = $header
        | .arguments |= map(if . == $source then "-xc++-header", $header else . end)]' --args "$@"
}

# Headers are checked through the sources that include them, and alone only when they are named.
run_clang_tidy() {
  local named=$1 database file built status=0 named_files=()
  ((named == 0)) || named_files=("${cpp_files[@]}")
  # One for each run, since it depends on the files named.
  database=$(mktemp -d)
  print_compile_commands | add_header_commands "${named_files[@]}" \
    >"$database/compile_commands.json" || status=1
  built=$(jq --raw-output '.[].file' "$database/compile_commands.json")
  for file in "${cpp_files[@]}"; do
    if grep -qFx "$file" <<<"$built"; then
      # The path analyzer takes minutes to follow the branches in GoogleTest's macros.
      [[ $file != test/* ]] || printf -- '--checks=-clang-analyzer-* '
      printf '%q\n' "$file"
    elif [[ $file == *.cpp ]]; then
      say "clang-tidy skips $file, which Bazel does not build"
    fi
  done |
    xargs --no-run-if-empty --max-lines=1 --max-procs="$(nproc)" \
      "clang-tidy-${llvm_version:?}" --quiet -p "$database" \
      --extra-arg-before=-Isrc/include --extra-arg=--no-system-header-prefix=streampool/ \
      --extra-arg=-UNDEBUG --extra-arg=-UFMT_HEADER_ONLY \
      --extra-arg=-Wno-unknown-warning-option 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d' || status=1
  rm -r "$database"
  return "$status"
}

lint_files() {
  select_files "$@"
  need_formatters
  local failed=()
  if ((${#shell_files[@]} > 0)); then
    has shellcheck || need_packages shellcheck
    shellcheck --external-sources "${shell_files[@]}" || failed+=(shellcheck)
  fi
  if ((${#bazel_files[@]} > 0)); then
    buildifier -mode=check -lint=warn -warnings="$(IFS=, && echo "${ignored_warnings[*]}")" \
      "${bazel_files[@]}" || failed+=(buildifier)
  fi
  if ((${#cpp_files[@]} > 0)); then
    set_up_tests
    "clang-format-$llvm_version" --dry-run --Werror "${cpp_files[@]}" || failed+=(clang-format)
    run_clang_tidy $# || failed+=(clang-tidy)
  fi
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
  say "lint is clean"
}

format_files() {
  select_files "$@"
  need_formatters
  ((${#cpp_files[@]} == 0)) || "clang-format-$llvm_version" -i "${cpp_files[@]}"
  ((${#bazel_files[@]} == 0)) || buildifier "${bazel_files[@]}"
}
