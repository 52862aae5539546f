#include "pool/caching/reclaimer.hpp"

#include <algorithm>
#include <vector>

namespace streampool::engine {

using Drain = CentralHeap::Drain;

void Reclaimer::review(const policy::PoolLoad& load) {
  spares_side_blocks_.store(policy::may_spare_side_blocks(load, central_.side_bytes()),
                            std::memory_order_relaxed);
}

bool Reclaimer::may_help(const QueueCache& cache, const Request& large) const {
  const bool spares =
      !is_side_zone(large.zone()) && spares_side_blocks_.load(std::memory_order_relaxed);
  return spares ? cache.may_hold_main() : cache.may_hold_large();
}

bool Reclaimer::is_due(const Request& request, const QueueCache& asker) {
  if (!budget_.note_cut(caches_.active_count())) return false;
  bool is_cached = false;
  caches_.for_each_active([&](const QueueCache& cache) {
    is_cached = is_cached || (&cache != &asker && may_help(cache, request));
  });
  return is_cached || central_.has_large_pending(asker.queue());
}

void Reclaimer::reclaim_for(const Request& request, const Timeline& asker) {
  // Small blocks too, or queues that have gone quiet would keep their slabs for good.
  if (request.is_small()) return reclaim(Drain::kAllBlocks, &asker);
  caches_.for_each_active([&](QueueCache& cache) {
    if (may_help(cache, request)) cache.drain(Drain::kLargeBlocks);
  });
  poll_and_settle(&asker, DeviceEvent::kNone);
}

void Reclaimer::reclaim(Drain drain, const Timeline* asker, DeviceEvent device_event) {
  const auto drain_cache = [&](QueueCache& cache) {
    if (drain == Drain::kAllBlocks && &cache.queue() != asker && cache.may_hold_small()) {
      cache.drain(Drain::kAllBlocks);
    } else if (cache.may_hold_large()) {
      cache.drain(Drain::kLargeBlocks);
    }
  };
  asker != nullptr ? caches_.for_each_active(drain_cache) : caches_.for_each(drain_cache);
  poll_and_settle(asker, device_event);
}

void Reclaimer::poll_and_settle(const Timeline* asker, DeviceEvent device_event) {
  std::vector<Fence> awaited = central_.unfinished_work();
  std::erase_if(awaited, [&](Fence fence) { return fence.timeline == asker; });
  poll(awaited, device_event);
  budget_.note_polls(awaited.size(), std::ranges::all_of(awaited, &Fence::is_finished),
                     caches_.active_count());

  // A pending range that absorbs ready ones hides them from other queues until the next reclaim.
  // Among many queues those are far apart.
  const bool may_absorb =
      budget_.do_queues_keep_up() && !policy::has_many_queues(caches_.active_count());
  central_.settle(may_absorb ? Heap::Merging::kAbsorbReady : Heap::Merging::kExact);
}

}  // namespace streampool::engine
