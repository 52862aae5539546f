#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "pool/base/biased_lock.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/caching/free_lists.hpp"

namespace streampool::engine {

/// One queue's free lists in one pool, behind their lock. The queue may use all their blocks at
/// once. Two cache lines' alignment keeps the processor's prefetch off other queues' caches.
class alignas(128) QueueCache {
 public:
  /// `capacity` is as in Settings.
  QueueCache(Timeline& queue, CentralHeap& central, std::optional<std::size_t> capacity)
      : central_(central), queue_(queue), lists_(capacity) {}

  [[nodiscard]] Timeline& queue() const { return queue_; }
  /// As `policy::event_interval` says.
  void set_event_interval(std::int64_t bytes) { event_interval_ = bytes; }

  /// 0 unless a block of the request's size is cached.
  Address allocate(const Request& request, std::size_t requested) noexcept {
    const LockGuard lock(lock_);
    return lists_.allocate(request, requested);
  }
  /// For a block with no metadata, whose earlier work the queue follows.
  void deallocate(Block& block) {
    if (queue_.has_event_per_free()) [[unlikely]] {
      return put(block, queue_.close());
    }
    lock_.lock();
    deallocate_and_unlock(block);
  }

  // The two calls above, in code that needs no stack, for a queue with no event per free. They take
  // any size, and give false unless this thread is the lock's bias owner.
  bool try_allocate_biased(std::size_t size, std::size_t alignment, Address& address) noexcept {
    if (!lock_.try_lock_biased()) [[unlikely]] {
      return false;
    }
    address = lists_.allocate(Request(size, alignment), size);
    lock_.unlock();
    return true;
  }
  bool try_deallocate_biased(Block& block) noexcept {
    if (!lock_.try_lock_biased()) [[unlikely]] {
      return false;
    }
    deallocate_and_unlock(block);
    return true;
  }

  /// Frees a block under a fence of this queue's.
  void put(Block& block, Fence fence) noexcept;

  // These are as CentralHeap's.
  Address refill(const Request& request, std::size_t requested, bool is_prepared);
  void prepare_for_cut() noexcept;
  void drain(CentralHeap::Drain drain) noexcept;
  void deallocate_multi_fence(Block& block, FenceSet fences, BlockMetadata& metadata);

  /// Makes the first of these blocks live, and keeps the others.
  Address hand_out(Block& blocks, std::size_t requested, const Misses& cost) noexcept;
  /// What a try that failed has cost. It is no allocation.
  void count_failure(std::size_t size, Misses cost) noexcept;
  /// The block stops being live, and goes to no free list.
  void count_free(Block& block) noexcept;

  [[nodiscard]] bool may_hold_main() const SP_NO_LOCK_ANALYSIS { return lists_.may_hold_main(); }
  [[nodiscard]] bool may_hold_large() const SP_NO_LOCK_ANALYSIS { return lists_.may_hold_large(); }
  [[nodiscard]] bool may_hold_small() const SP_NO_LOCK_ANALYSIS { return lists_.may_hold_small(); }

  void report() noexcept;
  void reset_peak() noexcept;
  /// The cache stays as it was seen for as long as the caller keeps the result.
  std::unique_lock<BiasedLock> inspect(HeapSnapshot& snapshot);
  void check_invariants();

 private:
  // With no event, unless enough has been freed since the last.
  void deallocate_and_unlock(Block& block) noexcept SP_RELEASE(lock_) {
    if (!block.is_small() &&
        lists_.is_event_due(block.size, event_interval_.load(std::memory_order_relaxed)))
        [[unlikely]] {
      lock_.unlock();
      return put_with_event(block);
    }
    put_and_unlock(block, queue_.now());
  }

  void put_and_unlock(Block& block, Fence fence) noexcept SP_RELEASE(lock_) {
    block.fence = fence;
    lists_.count_free(block);
    const Block* const surplus =
        block.is_small() ? lists_.push_small(&block) : lists_.push_large(&block);
    if (surplus != nullptr) [[unlikely]] {
      return spill_and_unlock(*surplus);
    }
    lock_.unlock();
  }

  void put_with_event(Block& block) noexcept;
  void spill_and_unlock(const Block& surplus) noexcept SP_RELEASE(lock_);
  Address finish_miss(const Block& live, Block* spare, const Misses& cost) noexcept
      SP_REQUIRES(lock_);

  // What warm calls leave alone comes first. At the start of a page, the rest would lie where a
  // slab's first slot does in another, and the processor would take one's stores for the other's.
  CentralHeap& central_;
  std::array<Misses, kSizeClassCount> misses_ SP_GUARDED_BY(lock_);

  alignas(128) BiasedLock lock_;
  Timeline& queue_;
  std::atomic<std::int64_t> event_interval_{policy::kEventAtEveryFree};
  FreeLists lists_ SP_GUARDED_BY(lock_);
};

inline Address QueueCache::finish_miss(const Block& live, Block* spare,
                                       const Misses& cost) noexcept {
  misses_[size_class(live.size)] += cost;
  while (spare != nullptr) lists_.push_small(std::exchange(spare, spare->next));
  return live.address;
}

inline Address QueueCache::refill(const Request& request, std::size_t requested, bool is_prepared) {
  const LockGuard lock(lock_);
  const auto [live, spare] = central_.refill(lists_, request, requested, queue_, is_prepared);
  return live != nullptr ? finish_miss(*live, spare, {.count = 1}) : 0;
}

}  // namespace streampool::engine
