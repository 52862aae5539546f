// PyTorch's running totals of reserved memory, from looks at pools that know only current values.
#pragma once

#include <c10/core/Allocator.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "streampool/statistics.hpp"

namespace streampool::pytorch {

using c10::CachingAllocator::Stat;

/// Counts the difference as a rise or a fall.
inline void move_to(Stat& stat, std::size_t value) {
  const auto current = static_cast<std::size_t>(stat.current);
  value >= current ? stat.increase(value - current) : stat.decrease(current - value);
}

inline void add_to(Stat& sum, const Stat& part) {
  sum.current += part.current;
  sum.peak += part.peak;
  sum.allocated += part.allocated;
  sum.freed += part.freed;
}

struct Reservation {
  /// Before any read or reset, and before a trim.
  void look(const PoolStats& now) { take_calls += follow(now); }
  void look_after_trim(const PoolStats& now) { return_calls += follow(now); }

  void reset_accumulated() {
    bytes.reset_accumulated();
    take_calls = return_calls = 0;
  }

  Stat bytes;
  std::int64_t take_calls = 0;
  std::int64_t return_calls = 0;

 private:
  /// Gives the driver calls since the last look.
  std::int64_t follow(const PoolStats& now) {
    // A peak that has moved shows a rise, even if that memory has gone again.
    if (std::exchange(last_peak_, now.peak_reserved_bytes) != now.peak_reserved_bytes &&
        std::cmp_greater(now.peak_reserved_bytes, bytes.current)) {
      move_to(bytes, now.peak_reserved_bytes);
    }
    move_to(bytes, now.reserved_bytes);
    return static_cast<std::int64_t>(now.driver_calls -
                                     std::exchange(last_calls_, now.driver_calls));
  }

  std::size_t last_peak_ = 0;
  std::uint64_t last_calls_ = 0;
};

}  // namespace streampool::pytorch
