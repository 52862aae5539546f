#pragma once

#include <cstddef>
#include <cstdint>

#include "src/trace/replay.hpp"
#include "src/trace/trace.hpp"
#include "streampool/pool.hpp"

namespace streampool::trace {

/// What the passes of a trace cost a new pool.
struct Measurement {
  /// Of a recording's first pass, which is the one that was recorded; otherwise of any pass.
  std::size_t peak_reserved_bytes = 0;
  std::uint64_t driver_calls = 0;
  std::uint64_t warm_driver_calls = 0;
  std::uint64_t waits = 0;
  ReplayTimes times;
};

/// Times as little as it can beside the pool. If the pool throws, blocks may stay live.
Measurement measure(const Trace& trace, const Pool& pool);
/// The same calls, through a Player, which leaves nothing behind.
Measurement measure_with_player(const Trace& trace, const Pool& pool);

}  // namespace streampool::trace
