# shellcheck shell=bash
# Part of ./dev: the linters and formatters.

: "${root:?this file is sourced by ./dev}"

# These of buildifier's warnings ask for rule sets that Bazel would have to download.
readonly ignored_warnings=(
  -native-cc-{binary,common,import,info,library,test,toolchain,toolchain-suite}
  -native-java-{binary,import,library,runtime,toolchain}
  -native-sh-{binary,library,test}
  -native-py
)

# Sorts the named files, or else all that git does not ignore, into cpp_files, bazel_files,
# python_files, cython_files and shell_files, and moves to the root, to which their paths are relative.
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
  cpp_files=() bazel_files=() python_files=() cython_files=() shell_files=()
  for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    case /$file in
      *.c | *.h | *.cpp | *.hpp | *.cu) cpp_files+=("$file") ;;
      */BUILD | */WORKSPACE | *.bazel | *.bzl) bazel_files+=("$file") ;;
      *.py | *.pyi) python_files+=("$file") ;;
      *.pyx | *.pxd | *.pxi) cython_files+=("$file") ;;
      *.sh | /dev | /.ci/run) shell_files+=("$file") ;;
    esac
  done
}

ruff() { run_python_tool ruff 0.17.8 "$1" --quiet --no-cache "${@:2}"; }

mypy() { run_python_tool mypy 2.5.0 --no-error-summary --cache-dir=/dev/null "$@"; }

need_formatters() {
  # The oldest that will do, since each formats a little differently.
  ((${#cpp_files[@]} == 0)) || need_llvm_tool clang_format clang-format {16..22}
  ((${#bazel_files[@]} == 0)) || need_buildifier
  has buildifier || bazel_files=()
}

set_up_lint() {
  need_formatters
  ((${#shell_files[@]} == 0)) || has shellcheck || need_packages shellcheck
  ((${#cpp_files[@]} > 0)) || return 0
  set_up_tests
  # The newest, which takes half the time since it no longer searches the system's headers.
  need_llvm_tool clang_tidy clang-tidy {22..16}
}

print_rules() { ask_bazel query --output=xml //...; }

# Usage: ask_bazel_for_lint FOLDER
# It leaves a failure for run_linters to report, after the other linters have had their say.
ask_bazel_for_lint() {
  ((${#cpp_files[@]} > 0)) || return 0
  print_compile_commands >"$1/commands.json" || touch "$1/bazel_failed"
  print_rules >"$1/rules.xml" || touch "$1/bazel_failed"
}

# Usage: run_linters FOLDER COUNT_OF_NAMED_FILES [FLAG_FOR_TIDY...]
run_linters() {
  local failed=()
  [[ ! -e $1/bazel_failed ]] || failed+=(bazel)
  if ((${#shell_files[@]} > 0)); then
    shellcheck --external-sources "${shell_files[@]}" || failed+=(shellcheck)
  fi
  if ((${#bazel_files[@]} > 0)); then
    buildifier -mode=check -lint=warn -warnings="$(IFS=, && echo "${ignored_warnings[*]}")" \
      "${bazel_files[@]}" || failed+=(buildifier)
  fi
  if ((${#python_files[@]} > 0)); then
    ruff check "${python_files[@]}" || failed+=("ruff check")
    ruff format --diff "${python_files[@]}" || failed+=("ruff format")
  fi
  if ((${#cython_files[@]} > 0)); then
    run_python_tool cython-lint 0.22.1 --max-line-length=100 "${cython_files[@]}" || failed+=(cython-lint)
  fi
  if [[ " ${python_files[*]}" == *" src/python/"* ]]; then
    mypy --strict src/python || failed+=(mypy)
  fi
  if ((${#cpp_files[@]} > 0)); then
    "${clang_format:?}" --dry-run --Werror "${cpp_files[@]}" || failed+=(clang-format)
    run_clang_tidy "$@" || failed+=(clang-tidy)
  fi
  (($2 > 0)) || toolchain/check_layers.py <"$1/rules.xml" || failed+=(layers)
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
  say "lint is clean"
}

lint_files() {
  select_files "$@"
  set_up_lint
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  ask_bazel_for_lint "$scratch"
  run_linters "$scratch" $#
}

check_layers() {
  set_up_build
  cd "$root" || exit
  print_rules | toolchain/check_layers.py || die "the includes do not keep to the layers"
  say "the includes keep to the layers"
}

format_files() {
  select_files "$@"
  need_formatters
  ((${#cpp_files[@]} == 0)) || "$clang_format" -i "${cpp_files[@]}"
  ((${#python_files[@]} == 0)) || ruff format "${python_files[@]}"
  ((${#bazel_files[@]} == 0)) || buildifier "${bazel_files[@]}"
}
