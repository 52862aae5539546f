# One row of a table of compare.sh, from Google Benchmark's JSON, which has one key on each line.
# Variables: kind (replay or pairs), and either label or heading=1.

function column(title, workload, key, scale, format) {
  if (heading) text = title
  else if ((workload, key) in values) text = sprintf(format, values[workload, key] * scale)
  else text = "-"
  printf " %" (length(title) < 8 ? 9 : length(title) + 1) "s", text
}

{ gsub(/[",]/, "") }

# "threads/jemalloc/8/real_time" is the workload "threads/8".
$1 == "name:" {
  split($2, parts, "/")
  current = parts[1] (parts[3] ~ /^[0-9]+$/ ? "/" parts[3] : "")
}

{ values[current, substr($1, 1, length($1) - 1)] = $2 }

END {
  printf "%-24s", label
  if (kind == "replay") {
    column("warm ns/op", "replay", "real_time", 1, "%.1f")
    column("first pass ms", "replay", "first_pass_ms", 1, "%.1f")
    column("live MiB", "replay", "peak_live_bytes", 1 / 1048576, "%.0f")
    column("footprint", "replay", "footprint", 1, "%.3f")
  } else {
    column("256 B", "pair/256", "real_time", 1, "%.1f")
    column("1 MiB", "pair/1048576", "real_time", 1, "%.1f")
    column("64 MiB", "pair/67108864", "real_time", 1, "%.1f")
    column("random", "random", "real_time", 1, "%.1f")
    printf " |"
    column("1 thread", "threads/1", "items_per_second", 1e-6, "%.2f")
    column("8 threads", "threads/8", "items_per_second", 1e-6, "%.2f")
    column("cross-queue", "producer_consumer", "items_per_second", 1e-6, "%.2f")
    printf " |"
    column("p99.9", "tail", "p99.9_ns", 1, "%.0f")
  }
  printf "\n"
}
