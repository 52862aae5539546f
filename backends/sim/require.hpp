#pragma once

#include <string>

#include "pool/base/failure.hpp"

namespace streampool::sim {

/// A real driver would fail here, or worse.
inline void require(bool holds, const char* rule) {
  if (!holds) {
    throw engine::Failure(engine::Failure::Cause::kDriver,
                          std::string("simulated driver: ") + rule);
  }
}

}  // namespace streampool::sim
