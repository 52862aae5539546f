#!/usr/bin/env bash
# Usage: bench/compare.sh PATH_TO_CLI [TRACE...]
# Measures streampool beside its peers, on the GPU or else on the host, and prints the tables.
# With no trace named it takes the bundled ones, and adds work that does not repeat and, if python3
# has PyTorch and streampool, whole programs. Each allocator gets a new process for each trace and
# each kind of work, so that none inherits another's memory.
set -euo pipefail

if (($# == 0)) || [[ ! -f $1 || ! -x $1 ]]; then
  echo "usage: $0 PATH_TO_CLI [TRACE...], where PATH_TO_CLI is the streampool command" >&2
  exit 2
fi
here=$(dirname "$0")
cli=$(realpath "$1")
shift
traces=("$@")
is_whole=$(($# == 0))

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

# A bad trace is refused once, and before anything is measured.
for trace in "${traces[@]}"; do
  "$cli" bench --backend sim --trace "$trace" --benchmark_list_tests >/dev/null
done

# Each row is LABEL|ALLOCATOR or a shim|a variable to set for it.
if "$cli" bench --backend cuda --benchmark_list_tests >/dev/null 2>"$scratch/log"; then
  flags=(--backend cuda)
  ((!is_whole)) || traces=("$here"/traces/*.csv)
  conf=STREAMPOOL_CONF=${STREAMPOOL_CONF:+$STREAMPOOL_CONF,}
  rows=(
    "streampool, Queue|streampool|"
    "streampool, C, promised|streampool_c|${conf}streams_outlive_pool=true"
    "streampool, C, raw|streampool_c|${conf}streams_outlive_pool=false"
    "cuMemAllocAsync|cuMemAllocAsync|"
  )
  notes="A footprint is peak memory taken from the driver (cuMemGetInfo) over peak live bytes.
C is the two C functions, and promised is with streams_outlive_pool=true."
  if "$here/build_pytorch_shim.sh" "$scratch/pytorch.so" 2>"$scratch/log"; then
    unset PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF
    rows+=(
      "PyTorch|$scratch/pytorch.so|"
      "PyTorch, expandable|$scratch/pytorch.so|PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
    )
  else
    echo "PyTorch is left out: $(head -n 20 "$scratch/log")"
  fi
  if [[ -n ${RMM_SHIM:-} ]]; then
    rows+=("RMM, pool|$RMM_SHIM|RMM_RESOURCE=pool" "RMM, arena|$RMM_SHIM|RMM_RESOURCE=arena")
    notes+=$'\nRMM\'s arena takes half the card before the clock starts.'
  else
    echo "RMM is left out: RMM_SHIM names no library built from bench/rmm."
  fi
else
  echo "No GPU, so this measures the host backend ($(tail -n 1 "$scratch/log"))."
  flags=(--backend host)
  # The others need more memory than many hosts have.
  ((!is_whole)) || traces=("$here/traces/llama_generate.csv")
  rows=("streampool|streampool|" "jemalloc|jemalloc|" "glibc|glibc|")
  notes="A footprint is peak reserved over peak live bytes. The others have no like figure.
Host pools stitch, and so come near 1.02, only with STREAMPOOL_CONF=mapping=on.
The others order nothing between queues: they are a floor, not competitors."
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/../toolchain/umf/fetched/lib
  if "$cli" bench "${flags[@]}" --benchmark_list_tests --benchmark_filter=/umf/ &>"$scratch/log"; then
    rows+=("UMF, disjoint|umf|")
  else
    grep '^umf' "$scratch/log"
  fi
fi

# Usage: measure COLUMN FILTER [FLAG...]
# Adds each row's results to $scratch/results. In the regular expression FILTER, @ is its allocator.
measure() {
  local column=$1 filter=$2 row label allocator variable shim
  shift 2
  printf 'column %s\n' "${column//[$'|\n']/ }" >>"$scratch/results"
  for row in "${rows[@]}"; do
    IFS='|' read -r label allocator variable <<<"$row"
    shim=()
    [[ $allocator != *.so ]] || shim=(--peer "$allocator") allocator=peer
    printf 'row %s\n' "$label" >>"$scratch/results"
    (
      [[ -z $variable ]] || export "${variable?}"
      "$cli" bench "${flags[@]}" "${shim[@]}" "$@" --benchmark_format=json \
        --benchmark_filter="^${filter//@/$allocator}(/|$)"
    ) >>"$scratch/results" 2>"$scratch/log" && continue
    printf '%s failed in %s, with exit code %d.\n' "$label" "$column" $?
    sed -nE 's/^(streampool|peer).*/  &/p' "$scratch/log" | tail -n 3
    # A peer that runs out of memory is a result, not a failure of the comparison.
    [[ $allocator != streampool* ]] || status=1
  done
}

# Usage: table FIGURE TITLE
table() {
  printf '\n%s\n\n' "$2"
  awk -v figure="$1" -f "$here/table.awk" "$scratch/results"
}

compare_traces() {
  local trace
  : >"$scratch/results"
  for trace in "${traces[@]}"; do
    measure "$(basename -- "$trace" .csv)" replay/@ --trace "$trace"
  done
  table footprint "Traces that repeat: footprint"
  table warm "Traces that repeat: nanoseconds for a warm operation"
  table first_pass "Traces that repeat: milliseconds for the first pass"
}

compare_pairs() {
  : >"$scratch/results"
  measure pairs '(pair|random|threads|producer_consumer|tail)/@' --benchmark_min_time=0.05 \
    --benchmark_repetitions=5 --benchmark_report_aggregates_only=true
  table pairs "An allocation and its free: medians of five"
}

compare_one_off_work() {
  local name
  : >"$scratch/results"
  for name in $("$cli" bench "${flags[@]}" --benchmark_list_tests \
    --benchmark_filter=^once/streampool/ 2>/dev/null | cut -d / -f 3); do
    measure "$name" "once/@/$name"
  done
  table footprint "Work that does not repeat: footprint"
}

compare_programs() {
  if python3 -c 'import streampool.torch, torch; assert torch.cuda.is_available()' 2>"$scratch/log"; then
    printf '\nWhole PyTorch programs\n\n'
    python3 "$here/pytorch/compare.py" steps || status=1
  else
    printf '\nWhole programs are left out: %s\n' "$(tail -n 1 "$scratch/log")"
  fi
}

"$cli" info | awk -v backend="${flags[1]}" '/^[^ ]/ { shown = ($1 == backend) } shown'
printf '\n%s\nMeans are geometric.\n' "$notes"
compare_traces
compare_pairs
if ((is_whole)) && [[ ${flags[1]} == cuda ]]; then
  compare_one_off_work
  table once "Work that does not repeat: milliseconds in the allocator"
  compare_programs
elif ((is_whole)); then
  flags=(--backend sim)
  rows=("streampool, simulated GPU|streampool|")
  compare_one_off_work
fi
exit "$status"
