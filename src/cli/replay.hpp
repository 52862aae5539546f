#pragma once

#include <optional>
#include <string>

#include "streampool/device.hpp"

namespace streampool::cli {

struct ReplayOptions {
  std::string trace_path;
  std::optional<Backend> backend;
  std::string conf;
  bool json = false;
};

/// Replays a trace on a new pool, and prints its footprint and speed.
void run_replay(const ReplayOptions& options);

}  // namespace streampool::cli
