#include "pool/idle_release.hpp"

#include <algorithm>
#include <mutex>

namespace streampool::engine {

void IdleRelease::tick() {
  // Cached blocks and empty slabs would count as in use.
  reclaimer_.reclaim(Reclaimer::Drain::kAllBlocks, nullptr);
  std::size_t& peak = peaks_[tick_count_++ % kTicks];
  {
    const std::lock_guard lock(central_);
    central_.dismantle_empty_slabs();
    peak = 0;
    // The spare is for holes: without it, steady work would lose pages and map them again.
    for (const Zone zone : kZones) {
      const std::size_t taken = central_.heap(zone).restart_peak();
      peak += round_up(taken + (taken / 16), kMinPage);
    }
  }
  const std::size_t needed = std::ranges::max(peaks_);
  if (supply_.quota().reserved() > needed && !supply_.would_block_to_trim())
    supply_.trim_to(needed);
}

}  // namespace streampool::engine
