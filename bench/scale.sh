#!/usr/bin/env bash
# Compares 100,000 live blocks on 100 queues with 1,000,000 on 1,000, on the simulated device.
# Usage: scale.sh PATH_TO_SCALE [WORKLOAD...]
set -euo pipefail

scale=${1:?usage: scale.sh PATH_TO_SCALE [WORKLOAD...]}
shift
workloads=("$@")
((${#workloads[@]})) || workloads=(pair fill small buckets mixed large handoff wait)
command -v valgrind >/dev/null || { echo "scale.sh needs valgrind" >&2; exit 2; }

profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

# Counting starts on entry to the pool, and pauses on entry to the simulated driver.
toggles=('--toggle-collect=*::counted_*')
for call in Queues::{record,record_all,is_finished,wait,pause,now} \
  Memory::{reserve,unreserve,create,destroy,map,unmap,set_access,info}; do
  toggles+=("--toggle-collect=streampool::sim::$call(*")
done

# Prints instructions for a call, nanoseconds, bytes for a live block, and the footprint.
measure() {
  local calls time bytes footprint total
  read -r _ calls _ time _ bytes _ footprint < <("$scale" "$@") || exit
  valgrind -q --tool=callgrind --instr-atstart=no "${toggles[@]}" --callgrind-out-file="$profile" \
    "$scale" "$@" >/dev/null
  total=$(awk '$1 == "totals:" { print $2 }' "$profile")
  ((total > 0)) || { echo "$scale was built without valgrind's headers" >&2; exit 2; }
  echo "$((total / calls)) $time $bytes $footprint"
}

echo "Simulated. Each cell is for 100 queues, then 1,000."
echo
echo "| Workload | Queues | Instructions a call | Ratio | ns a call | Bytes a live block | Footprint |"
echo "|-|-|-|-|-|-|-|"
for workload in "${workloads[@]}"; do
  for pace in keep-up lag; do
    # With no miss, or no free, the pool never asks how far a queue has come.
    [[ $pace == lag && ($workload == pair || $workload == fill) ]] && continue
    usual=$(measure "$workload" "$pace" 100)
    tenfold=$(measure "$workload" "$pace" 1000)
    echo "$workload $pace $usual $tenfold" | awk '{
      printf "| %s | %s | %d, %d | %.2f | %d, %d | %d, %d | %s, %s |\n",
        $1, $2, $3, $7, $7 / $3, $4, $8, $5, $9, $6, $10 }'
  done
done
