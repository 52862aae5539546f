#pragma once

#include <chrono>
#include <cstddef>
#include <limits>

#include "pool/base/units.hpp"

namespace streampool::sim {

/// The shape of a simulated device, and of its sub-devices.
struct Hardware {
  std::size_t memory_bytes = 80 * engine::kGiB;
  bool can_map = true;
  std::size_t largest_reservation = std::numeric_limits<std::size_t>::max();
  bool maps_twice = true;
  bool has_shared_memory = true;
  bool can_import = true;
  bool can_access_peers = true;
  /// Freeing a segment first runs all the device's work, and throws where that would hang.
  bool blocks_to_deallocate = false;
  /// So does an event for the whole device, as before CUDA 12.5.
  bool blocks_to_record_all = false;
  /// What making a page adds to the simulated clock.
  std::chrono::nanoseconds time_to_create{};
};

}  // namespace streampool::sim
