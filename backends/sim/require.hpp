#pragma once

#include <string>

#include "backends/sim/types.hpp"

namespace streampool::sim {

/// A real driver would fail here, or worse.
inline void require(bool holds, const char* rule) {
  if (!holds) {
    throw Failure(Failure::Cause::kDriver, std::string("simulated driver: ") + rule);
  }
}

}  // namespace streampool::sim
