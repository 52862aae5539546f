// The commands, each of which has a source file of its name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "streampool/device.hpp"

namespace streampool::cli {

/// With no choice: CUDA if it has a device, or else the host.
inline Backend chosen_or_usual(std::optional<Backend> choice) {
  if (choice) return *choice;
  return backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host;
}

/// Prints each backend with its devices, or the reason that it has none.
void run_info();

struct ConfigOptions {
  /// As a program would give them to a pool.
  std::string knobs;
  std::optional<Backend> backend;
  int ordinal = 0;
  std::string kind = "device";
  std::optional<std::string> ur_string;
  bool json = false;
};

/// Every knob with its default and meaning, and where knobs come from.
std::string knob_help();

/// Prints a pool's effective knobs, or else the translation of `ur_string`.
void run_config(const ConfigOptions& options);

struct ReplayOptions {
  std::string trace_path;
  std::optional<Backend> backend;
  std::string conf;
  bool json = false;
};

/// Replays a trace on a new pool, and prints its footprint and speed.
void run_replay(const ReplayOptions& options);

struct TuneOptions {
  std::string trace_path;
  std::string conf;  ///< Knobs that the search leaves as they are given.
  bool json = false;
};

/// Searches the knobs on sim, and prints the smallest limit and the trade of footprint for calls.
void run_tune(const TuneOptions& options);

struct ReportOptions {
  std::string trace_path;
  std::string output_path;
  std::string conf;
};

/// Plays a trace once on sim, and writes an HTML page about it. If memory runs out, it throws
/// OutOfMemory after it has written the page.
void run_report(const ReportOptions& options);

struct BenchOptions {
  std::optional<Backend> backend;
  std::optional<std::string> trace_path;
  std::optional<std::string> peer_shim;
  std::vector<std::string> benchmark_flags;
};

/// Runs the benchmarks that Google Benchmark's flags select.
void run_bench(const BenchOptions& options);

}  // namespace streampool::cli
