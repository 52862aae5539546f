#include "pool/reclaimer.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

namespace streampool::engine {

bool Reclaimer::is_due(const Timeline& queue) {
  credit_ = std::min(credit_ + 1, kMaxCredit);
  if (credit_ <= 0) return false;
  credit_ -= static_cast<std::int64_t>(caches_.count()) / kCachesPerCredit;
  bool is_due = central_.has_large_pending(&queue);
  caches_.for_each([&](const QueueCache& cache) { is_due = is_due || cache.may_hold_large(); });
  return is_due;
}

void Reclaimer::reclaim(Drain drain, const Timeline* asker) {
  const QueueCache* const askers = asker != nullptr ? caches_.find(*asker) : nullptr;
  caches_.for_each([&](QueueCache& cache) {
    const bool drain_small =
        drain == Drain::kAllBlocks && &cache != askers && cache.may_hold_small();
    if (!drain_small && !cache.may_hold_large()) return;
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.drain_large(central_);
    if (drain_small) cache.drain_small(central_);
  });

  std::unique_lock lock(central_);
  std::vector<Stamp> awaited = central_.unfinished_work();
  lock.unlock();
  std::erase_if(awaited, [&](Stamp stamp) { return stamp.timeline == asker; });
  for (const Stamp stamp : awaited) {
    stamp.timeline->close_late(stamp.epoch);
    stamp.timeline->poll();
  }

  lock.lock();
  credit_ = std::max(credit_ - (kCreditPerPoll * std::ssize(awaited)), -kMaxCredit);
  if (!std::ranges::all_of(awaited, &Stamp::is_finished)) {
    reclaims_until_calm_ = kCalmReclaims;
  } else if (!awaited.empty() && reclaims_until_calm_ > 0) {
    --reclaims_until_calm_;
  }
  central_.settle(reclaims_until_calm_ == 0 ? Heap::Merging::kAbsorbReady : Heap::Merging::kExact);
}

}  // namespace streampool::engine
