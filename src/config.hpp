// Knobs: "name=value,name=value".
#pragma once

#include <string>
#include <string_view>

#include "pool/settings.hpp"

namespace streampool::detail {

struct Config {
  engine::Settings pool;
  /// The file that the pool's trace goes to, if any.
  std::string record;
  /// A promise that kernels never write the pool's memory.
  bool read_only = false;
  /// Every stream that the C functions see has a Queue's promises, for the rest of the process.
  bool streams_outlive_pool = false;
};

/// `base` with `knobs` applied. Throws Error, quoting the bad text.
Config parse_config(std::string_view knobs, Config base = {});

/// The defaults with STREAMPOOL_CONF applied, as it is now.
Config environment_config();

}  // namespace streampool::detail
