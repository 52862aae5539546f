#pragma once

#include <optional>
#include <string>
#include <vector>

#include "streampool/device.hpp"

namespace streampool::cli {

struct BenchOptions {
  std::optional<Backend> backend;
  std::optional<std::string> trace_path;
  std::optional<std::string> peer_shim;
  std::vector<std::string> benchmark_flags;
};

/// Runs the benchmarks that Google Benchmark's flags select.
void run_bench(const BenchOptions& options);

}  // namespace streampool::cli
