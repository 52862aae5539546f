# One table of compare.sh, in Markdown, with a row for each allocator. The input is Google
# Benchmark's JSON, which has one key on each line, after the lines "column TITLE" and "row LABEL".
# The variable `figure` is pairs, or else one of those below.

BEGIN {
  # The key in the JSON, the format, and the last column.
  figures["footprint"] = "footprint %.3f Mean"
  figures["warm"] = "real_time %.0f Mean"
  figures["first_pass"] = "first_pass_ms %.0f Sum"
  figures["once"] = "real_time %.0f Sum"
}

function add_column(title, workload, key, scale, format) {
  titles[++columns] = title
  workloads[columns] = workload
  keys[columns] = key
  scales[columns] = scale
  formats[columns] = format
}

function put(row, column, text) {
  cells[row, column] = text
  if (length(text) > widths[column]) widths[column] = length(text)
}

function fill(row, label,    column, place, value, sum, logs, count) {
  put(row, 0, label)
  for (column = 1; column <= columns; ++column) {
    place = label SUBSEP workloads[column]
    if ((place, "error_message") in values) {
      put(row, column, values[place, "error_message"])
    } else if ((place, keys[column]) in values) {
      value = values[place, keys[column]] * scales[column]
      put(row, column, sprintf(formats[column], value))
      sum += value
      logs += value > 0 ? log(value) : 0
      ++count
    } else {
      put(row, column, "-")
    }
  }
  if (summary == "") return
  put(row, column, count < columns ? "-" : sprintf(formats[1], summary == "Sum" ? sum : exp(logs / count)))
}

function print_row(row, filler,    column, text) {
  for (column = 0; column in widths; ++column) {
    text = sprintf(" %" (column == 0 ? "-" : "") widths[column] "s ", cells[row, column])
    if (filler != "") gsub(/./, filler, text)
    printf "|%s", text
  }
  print "|"
}

$1 == "row" {
  label = substr($0, 5)
  is_shown = 1
  if (!(label in known_labels)) known_labels[labels[++rows] = label]
  next
}

$1 == "column" {
  current = ++listed_count
  listed[current] = substr($0, 8)
  next
}

{ gsub(/[",]/, "") }

# "threads/jemalloc/8/real_time" is the workload "threads/8".
$1 == "run_name:" && figure == "pairs" {
  split($2, parts, "/")
  current = parts[1] (parts[3] ~ /^[0-9]+$/ ? "/" parts[3] : "")
}

$1 == "aggregate_name:" { is_shown = $2 == "median" }

is_shown { values[label, current, substr($1, 1, length($1) - 1)] = substr($0, index($0, ": ") + 2) }

END {
  if (figure == "pairs") {
    add_column("256 B, ns", "pair/256", "real_time", 1, "%.1f")
    add_column("1 MiB, ns", "pair/1048576", "real_time", 1, "%.1f")
    add_column("64 MiB, ns", "pair/67108864", "real_time", 1, "%.1f")
    add_column("Random, ns", "random", "real_time", 1, "%.1f")
    add_column("1 thread, M/s", "threads/1", "items_per_second", 1e-6, "%.2f")
    add_column("8 threads, M/s", "threads/8", "items_per_second", 1e-6, "%.2f")
    add_column("Across queues, M/s", "producer_consumer", "items_per_second", 1e-6, "%.2f")
    add_column("p99.9 while growing, ns", "tail", "p99.9_ns", 1, "%.0f")
  } else {
    split(figures[figure], parts, " ")
    for (item = 1; item <= listed_count; ++item) add_column(listed[item], item, parts[1], 1, parts[2])
    summary = parts[3]
  }
  for (column = 1; column <= columns; ++column) put(0, column, titles[column])
  if (summary != "") put(0, column, summary)
  for (row = 1; row <= rows; ++row) fill(row, labels[row])
  print_row(0, "")
  print_row(0, "-")
  for (row = 1; row <= rows; ++row) print_row(row, "")
}
