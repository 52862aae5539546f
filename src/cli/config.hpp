#pragma once

#include <optional>
#include <string>

#include "streampool/device.hpp"

namespace streampool::cli {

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

}  // namespace streampool::cli
