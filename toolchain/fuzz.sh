# shellcheck shell=bash
# Part of ./dev: the long runs of the fuzzers and the oracle.

: "${root:?this file is sourced by ./dev}"

# Usage: run_fuzzer NAME SECONDS
# Its corpus grows from run to run, in a folder that git ignores. A finding's input goes there too.
run_fuzzer() {
  local folder=.fuzz/$1 dictionary=test/fuzz/dictionaries/$1.dict
  local flags=(--target="$1" -max_total_time="$2" -max_len=1024 -len_control=10 -timeout=60)
  flags+=(-print_funcs=0) # Naming each function that it reaches takes longer than reaching it.
  [[ ! -f $dictionary ]] || flags+=(-dict="$dictionary")
  mkdir -p "$folder/corpus"
  bazel-fuzz-bin/test/fuzz/fuzzer "${flags[@]}" -artifact_prefix="$folder/" \
    "$folder/corpus" "test/fuzz/seeds/$1"
}

# Usage: fuzz_one NAME SECONDS
fuzz_one() {
  case $1 in
    oracle) run_bazel run //test/oracle:run -- --seconds "$2" ;;
    planted) test/oracle/plant_bugs.py ;;
    *) run_fuzzer "$@" ;;
  esac
}

# Usage: run_fuzzers [--seconds N] [NAME...]
run_fuzzers() {
  cd "$root" || exit
  local seconds=600 fuzzers=(test/fuzz/seeds/*) name needs_libfuzzer='' failed=()
  fuzzers=("${fuzzers[@]##*/}")
  local all=("${fuzzers[@]}" oracle planted)
  if [[ ${1:-} == --seconds ]]; then
    [[ ${2:-} =~ ^[1-9][0-9]{0,8}$ ]] || die "--seconds takes a whole number above 0"
    seconds=$2
    shift 2
  fi
  (($# > 0)) || set -- "${all[@]}"
  for name; do
    [[ $name != *' '* && " ${all[*]} " == *" $name "* ]] || die "no run is named '$name'; there are: ${all[*]}"
    [[ " ${fuzzers[*]} " != *" $name "* ]] || needs_libfuzzer=1
  done
  set_up_build "${test_packages[@]:?}"
  [[ -z $needs_libfuzzer ]] || run_bazel_with_clang build fuzz //test/fuzz:fuzzer
  for name; do
    say "running $name"
    fuzz_one "$name" "$seconds" || failed+=("$name")
  done
  ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
  say "no finding in: $*"
}
