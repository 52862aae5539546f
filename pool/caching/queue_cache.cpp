#include "pool/caching/queue_cache.hpp"

#include <numeric>
#include <utility>

namespace streampool::engine {

void QueueCache::put(Block& block, Fence fence) noexcept {
  lock_.lock();
  put_and_unlock(block, fence);
}

void QueueCache::put_with_event(Block& block) noexcept { put(block, queue_.try_close()); }

void QueueCache::spill_and_unlock(const Block& surplus) noexcept {
  if (!surplus.is_small()) {
    lists_.prefetch_large();
    central_.drain(lists_, CentralHeap::Drain::kLargeBlocks);
    return lock_.unlock();
  }
  // Small blocks count toward an event only here, where they come within other queues' reach.
  const bool is_event_due =
      lists_.is_event_due(central_.halve(lists_, surplus.bucket), event_interval_);
  lock_.unlock();
  if (is_event_due && !queue_.has_event_per_free()) queue_.try_close();
}

Address QueueCache::hand_out(Block& blocks, std::size_t requested, const Misses& cost) noexcept {
  const LockGuard lock(lock_);
  Block* const spare = blocks.next;
  lists_.hand_out(blocks, requested);
  central_.report(lists_);
  return finish_miss(blocks, spare, cost);
}

void QueueCache::count_failure(std::size_t size, Misses cost) noexcept {
  cost.count = 0;
  const LockGuard lock(lock_);
  misses_[size_class(size)] += cost;
}

void QueueCache::prepare_for_cut() noexcept {
  const LockGuard lock(lock_);
  central_.prepare_for_cut(lists_);
}

void QueueCache::drain(CentralHeap::Drain drain) noexcept {
  const LockGuard lock(lock_);
  central_.drain(lists_, drain);
}

void QueueCache::deallocate_multi_fence(Block& block, FenceSet fences, BlockMetadata& metadata) {
  const LockGuard lock(lock_);
  central_.deallocate_multi_fence(lists_, block, std::move(fences), metadata);
}

void QueueCache::count_free(Block& block) noexcept {
  const LockGuard lock(lock_);
  lists_.count_free(block);
  central_.report(lists_);
}

void QueueCache::report() noexcept {
  const LockGuard lock(lock_);
  central_.report(lists_);
}

void QueueCache::reset_peak() noexcept {
  const LockGuard lock(lock_);
  central_.report(lists_);
  lists_.reported().reset_peak();
}

std::unique_lock<BiasedLock> QueueCache::inspect(HeapSnapshot& snapshot) {
  std::unique_lock lock(lock_);
  assume_held(lock_);
  central_.report(lists_);
  snapshot.stats.hits =
      std::accumulate(lists_.hits().begin(), lists_.hits().end(), snapshot.stats.hits);
  for (const Misses& misses : misses_) snapshot.stats.misses += misses.count;
  lists_.for_each([&](const Block& block) {
    snapshot.add_free(block.extent(), block.fence, &block);
    if (snapshot.has_items) snapshot.items.back().queue = &queue_;
  });
  if (snapshot.has_items) {
    snapshot.queues.push_back({&queue_, lists_.reported().peak(), lists_.hits(), misses_});
  }
  return lock;
}

void QueueCache::check_invariants() {
  const LockGuard lock(lock_);
  lists_.check_invariants(queue_);
}

}  // namespace streampool::engine
