#pragma once

#include <atomic>

#include "pool/caching/cache_table.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/policy/pacing.hpp"

namespace streampool::engine {

/// Brings cached blocks to the central heap, and finds out which frees have finished. Call it with
/// no cache's lock held.
class Reclaimer {
 public:
  Reclaimer(CentralHeap& central, const CacheTable& caches) : central_(central), caches_(caches) {}

  /// Whether to reclaim before a large block is cut for that cache. While queues keep up, that
  /// places blocks just as one queue would, which keeps the heap small and the same from step to
  /// step.
  bool is_due(const Request& request, const QueueCache& asker);

  /// Leaves alone the events and the small blocks of `asker`. With none, it overlooks no cache.
  void reclaim(CentralHeap::Drain drain, const Timeline* asker,
               DeviceEvent device_event = DeviceEvent::kNone);
  /// The same, for the caches that may help this request.
  void reclaim_for(const Request& request, const Timeline& asker);

  /// Decides afresh whether requests for the main heap leave alone the blocks that are aside.
  void review(const policy::PoolLoad& load);

 private:
  [[nodiscard]] bool may_help(const QueueCache& cache, const Request& large) const;
  void poll_and_settle(const Timeline* asker, DeviceEvent device_event);

  CentralHeap& central_;
  const CacheTable& caches_;
  policy::PollBudget budget_;
  std::atomic<bool> spares_side_blocks_{false};
};

}  // namespace streampool::engine
