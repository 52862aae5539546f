#include "pool/caching/reclaimer.hpp"

#include <algorithm>
#include <vector>

namespace streampool::engine {

using Drain = CentralHeap::Drain;

bool Reclaimer::is_due(const QueueCache& asker) {
  if (!budget_.note_cut(caches_.active_count())) return false;
  bool is_cached = false;
  caches_.for_each_active([&](const QueueCache& cache) {
    is_cached = is_cached || (&cache != &asker && cache.may_hold_large());
  });
  return is_cached || central_.has_large_pending(asker.queue());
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
