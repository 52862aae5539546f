// The commands, each of which has a source file of its name.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "src/config/sources.hpp"
#include "streampool/device.hpp"

namespace streampool::cli {

/// The command line. Each command takes some of it.
struct Options {
  std::optional<Backend> backend;
  std::string trace_path;
  std::string conf;  ///< Knobs, as a program would give them to a pool.
  bool json = false;
  /// For the commands that play a trace on sim.
  std::optional<std::string> sim_memory;
  // For `config`.
  int ordinal = 0;
  std::string kind = "device";
  std::optional<std::string> ur_string;
  // For `report`.
  std::string output_path;
  // For `bench`.
  std::optional<std::string> bench_trace_path;
  std::optional<std::string> peer_shim;
  std::vector<std::string> benchmark_flags;

  /// With no choice: CUDA if it has a device, or else the host.
  [[nodiscard]] Backend backend_or_default() const {
    if (backend) return *backend;
    return backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host;
  }

  /// The option, or else the environment's. With neither, the device is to fit the trace.
  [[nodiscard]] std::optional<std::size_t> chosen_sim_memory() const {
    return sim_memory ? config::parse_memory_size(*sim_memory, "--sim-memory")
                      : config::read_simulated_memory();
  }
};

/// Prints each backend with its devices, or the reason that it has none.
void run_info();

/// Every knob with its default and meaning, and where knobs come from.
std::string knob_help();

/// Prints a pool's effective knobs, or else the translation of `ur_string`.
void run_config(const Options& options);

/// Replays a trace on a new pool, and prints its footprint, speed and driver calls.
void run_replay(const Options& options);

/// Searches the knobs on sim, with those of `conf` held fixed. Prints the smallest limit, the
/// trade of footprint for driver time, and the knobs that it recommends.
void run_tune(const Options& options);

/// Plays a trace once on sim, and writes an HTML page about it. If memory runs out, it throws
/// OutOfMemory after it has written the page.
void run_report(const Options& options);

/// Runs the benchmarks that Google Benchmark's flags select.
void run_bench(const Options& options);

}  // namespace streampool::cli
