#pragma once

#include <string>

#include "backends/sim/types.hpp"

namespace streampool::sim {

/// A real driver would fail here, or worse.
inline void require(bool holds, const char* rule) {
  if (!holds) {
    throw_driver_failure("simulated driver: {}", rule);
  }
}

}  // namespace streampool::sim
