#pragma once

#include <atomic>
#include <cstddef>

#include "pool/caching/page_mapper.hpp"

namespace streampool::engine {

/// What happens when a queue's cache and the quick search both miss. Call it with no lock held.
class SlowPath {
 public:
  SlowPath(const PoolContext& context, const Settings& settings, const TrimPool& trim_pool,
           const Quota& quota, CentralHeap& central, Reclaimer& reclaimer,
           const LoadMonitor& monitor, PageMapper& mapper)
      : device_(context.device),
        kind_(context.kind),
        settings_(settings),
        trim_pool_(trim_pool),
        quota_(quota),
        central_(central),
        reclaimer_(reclaimer),
        monitor_(monitor),
        mapper_(mapper) {}

  /// As `CentralHeap::take`. Null is out-of-memory.
  Block* obtain(Miss& miss);

 private:
  // The steps, in their order.
  Block* grow_without_search(Miss& miss);
  Block* reclaim_and_search(Miss& miss);
  Block* narrow_fences(Miss& miss);
  Block* await_device(Miss& miss);
  Block* await_backlog_or_grow(Miss& miss);
  Block* retry_until_deadline(Miss& miss);

  Block* await_backlog(Miss& miss);
  Block* pause_before_growing(Miss& miss);

  struct Outcome {
    Block* block = nullptr;
    /// With no block: whether pending work may yet make room.
    bool is_worth_waiting = false;
  };
  Outcome try_every_source(Miss& miss);

  [[nodiscard]] bool is_excessive(const Miss& miss, const policy::Backlog& backlog) const {
    return policy::is_excessive(monitor_.load(), backlog, miss.request.layout().size);
  }
  [[nodiscard]] QueueProvider& queues() const { return device_.backend().queues(); }

  Device& device_;
  const MemoryKind kind_;
  const Settings& settings_;
  const TrimPool& trim_pool_;
  const Quota& quota_;
  CentralHeap& central_;
  Reclaimer& reclaimer_;
  const LoadMonitor& monitor_;
  PageMapper& mapper_;
  /// Among many queues: the turnovers up to which small and large misses need no search.
  std::atomic<std::size_t> next_small_search_{0};
  std::atomic<std::size_t> next_large_search_{0};
};

}  // namespace streampool::engine
