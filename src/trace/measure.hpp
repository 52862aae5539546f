#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "src/trace/driver_cost.hpp"
#include "src/trace/replay.hpp"
#include "src/trace/trace.hpp"
#include "streampool/pool.hpp"

namespace streampool::trace {

/// When a pool all but stops calling the driver.
enum class DyingDown : std::uint8_t { in_first_pass, on_repeating, never };

/// The enumerator's own name.
std::string_view to_string(DyingDown when);

/// What the passes of a trace cost a new pool.
struct Measurement {
  /// Of a recording's first pass, which is the one that was recorded; otherwise of any pass.
  std::size_t peak_reserved_bytes = 0;
  std::size_t peak_overflow_bytes = 0;
  /// The first has the making of the pool in it, and each the freeing of its leftovers.
  std::vector<DriverCost> passes;
  /// Of the first pass, by its operations.
  std::vector<DriverCost> quarters;
  std::uint64_t waits = 0;
  ReplayTimes times;

  [[nodiscard]] DriverCost of_all_passes() const;
  [[nodiscard]] DriverCost of_warm_passes() const;
  /// The driver time of `count` passes, where those that were not run cost as the warm ones do.
  [[nodiscard]] std::chrono::nanoseconds estimated_time_of(int count) const;
  [[nodiscard]] DyingDown dying_down() const;
};

/// Times as little as it can beside the pool. If the pool throws, blocks may stay live.
Measurement measure(const Trace& trace, const Pool& pool);
/// The same calls, through a Player, which leaves nothing behind.
Measurement measure_with_player(const Trace& trace, const Pool& pool);

}  // namespace streampool::trace
