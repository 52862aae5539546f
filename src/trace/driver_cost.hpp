// What a pool's calls to the driver cost, and whether they die down.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "streampool/pool.hpp"

namespace streampool::trace {

struct DriverCost {
  std::uint64_t calls = 0;
  /// At an H100's prices. It is 0 on any backend but sim.
  std::chrono::nanoseconds estimated_time{};

  friend DriverCost operator-(DriverCost later, DriverCost earlier) {
    return {later.calls - earlier.calls, later.estimated_time - earlier.estimated_time};
  }
};

/// All that `pool` has cost so far. On sim it must be the only pool that its device has had.
DriverCost driver_cost(const Pool& pool);

/// By the calls of a pass's second half: they do if it makes at most half of its even share.
inline bool die_down_within_pass(std::uint64_t late_calls, std::uint64_t all_calls) {
  return late_calls <= all_calls / 4;
}

inline double to_ms(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

/// Such as "0.04 ms", "350 ms" or "11.3 s". An estimate has no more digits than that.
std::string format_estimate(std::chrono::nanoseconds time);

}  // namespace streampool::trace
