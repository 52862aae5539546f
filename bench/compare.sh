#!/usr/bin/env bash
# Usage: bench/compare.sh PATH_TO_CLI [TRACE...]
# Measures streampool beside its peers, on the GPU or else on the host, and prints the tables.
# Each allocator gets a new process for each trace, so that none inherits another's memory.
set -euo pipefail

if (($# == 0)) || [[ ! -f $1 || ! -x $1 ]]; then
  echo "usage: $0 PATH_TO_CLI [TRACE...], where PATH_TO_CLI is the streampool command" >&2
  exit 2
fi
here=$(dirname "$0")
cli=$(realpath "$1")
shift
traces=("$@")
((${#traces[@]} > 0)) || traces=("$here/traces/llama_generate.csv")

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
  conf=STREAMPOOL_CONF=${STREAMPOOL_CONF:+$STREAMPOOL_CONF,}
  rows=(
    "streampool, Queue|streampool|"
    "streampool, C, promised|streampool_c|${conf}streams_outlive_pool=true"
    "streampool, C, raw|streampool_c|${conf}streams_outlive_pool=false"
    "cuMemAllocAsync|cuMemAllocAsync|"
  )
  notes="Footprint: peak memory taken from the driver (cuMemGetInfo) over peak live bytes.
C: the two C functions; promised: with streams_outlive_pool=true."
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
  rows=("streampool|streampool|" "jemalloc|jemalloc|" "glibc|glibc|")
  notes="Footprint: peak reserved over peak live bytes; the others have no like figure.
Host pools stitch, and so come near 1.02, only with STREAMPOOL_CONF=mapping=on.
The others order nothing between queues: they are a floor, not competitors."
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/../toolchain/umf/fetched/lib
  if "$cli" bench "${flags[@]}" --benchmark_list_tests --benchmark_filter=/umf/ &>"$scratch/log"; then
    rows+=("UMF, disjoint|umf|")
  else
    grep '^umf' "$scratch/log"
  fi
fi

# Usage: table KIND TITLE WORKLOADS [FLAG...], where WORKLOADS is a regular expression.
table() {
  local kind=$1 title=$2 workloads=$3 row label allocator variable shim
  shift 3
  printf '\n%s\n' "$title"
  awk -v kind="$kind" -v heading=1 -f "$here/table.awk" /dev/null
  for row in "${rows[@]}"; do
    IFS='|' read -r label allocator variable <<<"$row"
    shim=()
    [[ $allocator != *.so ]] || shim=(--peer "$allocator") allocator=peer
    if (
      [[ -z $variable ]] || export "${variable?}"
      "$cli" bench "${flags[@]}" "${shim[@]}" "$@" --benchmark_format=json \
        --benchmark_filter="^($workloads)/$allocator(/|$)"
    ) >"$scratch/json" 2>"$scratch/log"; then
      awk -v kind="$kind" -v label="$label" -f "$here/table.awk" "$scratch/json"
    else
      printf '%-24s failed with exit code %d\n' "$label" $?
      sed -nE 's/^(streampool|peer).*/  &/p' "$scratch/log" | tail -n 3
      # A peer that runs out of memory is a result, not a failure of the comparison.
      [[ $allocator != streampool* ]] || status=1
    fi
  done
}

"$cli" info | awk -v backend="${flags[1]}" '/^[^ ]/ { shown = ($1 == backend) } shown'
for trace in "${traces[@]}"; do
  table replay "Replay of $(basename -- "$trace")" replay --trace "$trace"
done
table pairs "Allocate + free: ns a pair | million pairs a second | ns a call while the pool grows" \
  'pair|random|threads|producer_consumer|tail' --benchmark_min_time=0.15
printf '\n%s\n' "$notes"
exit "$status"
