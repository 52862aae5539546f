#!/usr/bin/env bash
# Usage: bench/instructions.sh PATH_TO_CLI
# Counts the instructions of a warm allocation and free through the C++ API, on the host backend.
set -euo pipefail

cli=${1:?usage: instructions.sh PATH_TO_CLI, which must not be stripped}
command -v valgrind >/dev/null || { echo "instructions.sh needs valgrind" >&2; exit 2; }
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

echo "| Bytes | allocate | deallocate | Pair |"
echo "|-|-|-|-|"
for bytes in 256 1048576; do
  valgrind -q --tool=callgrind --compress-strings=no --callgrind-out-file="$profile" \
    "$cli" bench --backend host --benchmark_filter="^pair/streampool/$bytes\$" \
    --benchmark_min_time=2 &>/dev/null
  # A call's record is three lines: the callee, the count, and the cost with all that it calls.
  awk -v bytes="$bytes" '
    match($0, /^cfn=streampool::Pool::(de)?allocate\(/) && !/clone/ {
      call = substr($0, 23, RLENGTH - 23)
      getline; calls[call] += substr($1, 7)
      getline; cost[call] += $2
    }
    END {
      if (!calls["allocate"]) { print "the command has no symbols" >"/dev/stderr"; exit 2 }
      one = cost["allocate"] / calls["allocate"]; other = cost["deallocate"] / calls["deallocate"]
      printf "| %d | %.0f | %.0f | %.0f |\n", bytes, one, other, one + other
    }' "$profile"
done
