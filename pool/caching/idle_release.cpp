#include "pool/caching/idle_release.hpp"

#include <algorithm>
#include <mutex>

namespace streampool::engine {

void IdleRelease::tick() {
  // Cached blocks and empty slabs would count as in use.
  reclaimer_.reclaim(Reclaimer::Drain::kAllBlocks, nullptr);
  std::size_t& peak = peaks_[tick_count_++ % kTicks];
  // Not the pool's reserved bytes: those include unpooled blocks, which no peak here counts.
  std::size_t backed = 0;
  {
    const std::lock_guard lock(central_);
    central_.dismantle_empty_slabs();
    peak = 0;
    // The spare is for holes: without it, steady work would lose pages and map them again.
    for (const Zone zone : kZones) {
      const std::size_t taken = central_.heap(zone).restart_peak();
      peak += round_up(taken + (taken / 16), kMinPage);
      backed += central_.heap(zone).backed_bytes();
    }
  }
  const std::size_t excess = less_or_zero(backed, std::ranges::max(peaks_));
  if (excess + supply_.unpooled().pending_bytes() == 0 || supply_.would_block_to_trim()) return;
  // First, or the trim would count them toward the excess.
  supply_.release_unpooled();
  supply_.trim(excess);
}

}  // namespace streampool::engine
