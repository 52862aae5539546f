#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "pool/caching/caching_allocator.hpp"

namespace streampool::engine {

/// For `release_after`: gives back the memory that a pool has not needed during the last few ticks.
class IdleRelease {
 public:
  IdleRelease(CachingAllocator& core, const TrimPool& trim_pool)
      : core_(core), trim_pool_(trim_pool) {
    needs_.fill(kUnlimited);
  }

  /// For one thread at a time.
  void tick() {
    core_.reclaim_all();  // Cached blocks would count as needed.
    // Not the pool's reserved bytes: those include unpooled blocks, which no heap's peak counts.
    const auto [held, needed] = core_.central().restart_peaks();
    needs_[tick_count_++ % needs_.size()] = needed;
    const std::size_t excess = less_or_zero(held, std::ranges::max(needs_));
    if (excess + core_.mapper().retired().bytes() == 0 || core_.would_block_to_trim()) return;
    // First, or the trim would count them toward the excess.
    core_.mapper().release_retired();
    trim_pool_(excess);
  }

 private:
  CachingAllocator& core_;
  const TrimPool& trim_pool_;
  std::array<std::size_t, policy::kReleaseTicks> needs_{};
  std::size_t tick_count_ = 0;
};

}  // namespace streampool::engine
