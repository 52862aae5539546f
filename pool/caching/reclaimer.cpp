#include "pool/caching/reclaimer.hpp"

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

void Reclaimer::reclaim(Drain drain, const Timeline* asker, DeviceEvent device_event) {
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
  std::vector<Fence> awaited = central_.unfinished_work();
  lock.unlock();
  std::erase_if(awaited, [&](Fence fence) { return fence.timeline == asker; });
  for (const Fence fence : awaited) {
    fence.timeline->close_late(fence.epoch, device_event);
    fence.timeline->poll();
  }

  lock.lock();
  // The debt has room for a poll of every queue, or polls for each cut would follow their number.
  const std::int64_t max_debt =
      std::max(kMaxCredit, kCreditPerPoll * static_cast<std::int64_t>(caches_.count()));
  credit_ = std::max(credit_ - (kCreditPerPoll * std::ssize(awaited)), -max_debt);
  if (!std::ranges::all_of(awaited, &Fence::is_finished)) {
    reclaims_until_calm_ = kCalmReclaims;
  } else if (!awaited.empty() && reclaims_until_calm_ > 0) {
    --reclaims_until_calm_;
  }
  // In a crowd reclaims are far apart, and a fence that spread would hide a hole until the next.
  const bool is_calm = reclaims_until_calm_ == 0 && !is_crowded();
  central_.settle(is_calm ? Heap::Merging::kAbsorbReady : Heap::Merging::kExact);
}

void Reclaimer::put_off_next(const Request& request, std::size_t bytes) {
  const std::lock_guard lock(central_);
  if (bytes == 0) {
    small_put_off_until_ = large_put_off_until_ = 0;
  } else {
    (request.is_small() ? small_put_off_until_ : large_put_off_until_) = turnover() + bytes;
  }
}

bool Reclaimer::is_put_off(const Request& request) {
  const std::lock_guard lock(central_);
  return turnover() + request.heap_layout().size <=
         (request.is_small() ? small_put_off_until_ : large_put_off_until_);
}

std::size_t Reclaimer::turnover() const {
  std::size_t bytes = central_.slabs().turnover();
  for (const Zone zone : kZones) bytes += central_.heap(zone).turnover();
  return bytes;
}

}  // namespace streampool::engine
