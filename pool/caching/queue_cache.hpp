#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "pool/base/biased_lock.hpp"
#include "pool/base/prefetch.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/heap/block.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/heap/counts.hpp"
#include "pool/heap/usage.hpp"
#include "pool/policy/buckets.hpp"
#include "pool/policy/request.hpp"

namespace streampool::engine {

/// One queue's free lists in one pool. The queue may use all of their blocks at once.
///
/// Every call but the two hints needs the lock, and those that take `central` need its lock too.
/// Two cache lines' alignment keeps the processor's prefetch off other queues' caches.
class alignas(128) QueueCache {
 public:
  /// `capacity` is as in Settings.
  QueueCache(Timeline& queue, std::optional<std::size_t> capacity)
      : queue_(queue), large_capacity_(std::min(capacity.value_or(kMaxLarge), kMaxLarge)) {
    for (BucketIndex bucket = 0; bucket < kBucketCount; ++bucket) {
      const std::size_t most = kBuckets[bucket].capacity;
      // The newest block is in no list.
      small_[bucket].capacity =
          static_cast<std::uint32_t>(capacity ? std::min(less_or_zero(*capacity, 1), most) : most);
    }
  }

  void lock() noexcept { lock_.lock(); }
  bool try_lock_biased() noexcept { return lock_.try_lock_biased(); }
  void unlock() noexcept { lock_.unlock(); }

  Block* pop_small(BucketIndex bucket) noexcept {
    if (newest_small_ != nullptr && newest_small_->bucket == bucket) [[likely]] {
      return std::exchange(newest_small_, nullptr);
    }
    return pop_listed(bucket);
  }

  /// Returns a block of the list that is now too long, if one is.
  const Block* push_small(Block* block) noexcept {
    may_hold_small_.store(true, std::memory_order_relaxed);
    block = std::exchange(newest_small_, block);
    if (block == nullptr) return nullptr;
    List& list = small_[block->bucket];
    block->next = std::exchange(list.head, block);
    return ++list.count > list.capacity ? block : nullptr;
  }

  /// Only an exact size will do: anything else would waste the difference.
  Block* pop_large(Layout layout) noexcept {
    const std::size_t count = large_count();
    for (std::size_t index = count; index-- > 0;) {
      Block* const block = large_[index];
      if (block->size == layout.size && (block->address & (layout.alignment - 1)) == 0) {
        large_[index] = large_[count - 1];
        large_count_.store(count - 1, std::memory_order_relaxed);
        const auto size = static_cast<std::int64_t>(block->size);
        unclosed_bytes_ = std::max<std::int64_t>(unclosed_bytes_, 0) - size;
        return block;
      }
    }
    return nullptr;
  }

  /// Returns the block if the list is now too long.
  const Block* push_large(Block* block) noexcept {
    const std::size_t count = large_count();
    large_[count] = block;
    large_count_.store(count + 1, std::memory_order_relaxed);
    return count >= large_capacity_ ? block : nullptr;
  }

  /// Counts freed bytes. True if more than `allowance` has been freed, and not taken back, since
  /// the last time it was true.
  bool is_event_due(std::size_t freed, std::int64_t allowance) noexcept {
    unclosed_bytes_ = std::min(unclosed_bytes_ + static_cast<std::int64_t>(freed), kMaxUnclosed);
    if (unclosed_bytes_ <= allowance) return false;
    unclosed_bytes_ = 0;
    return true;
  }

  /// For before CentralHeap is locked: where another thread cut the blocks, the misses then
  /// overlap.
  void prefetch_large() const noexcept {
    for (std::size_t index = 0; index < large_count(); ++index) {
      prefetch_to_write(large_[index]->pieces);
      BlockMap::prefetch(*large_[index]);
    }
  }

  void drain_large(CentralHeap& central) noexcept {
    const std::size_t count = large_count();
    for (std::size_t index = 0; index < count; ++index) central.put(large_[index]);
    large_count_.store(0, std::memory_order_relaxed);
    report(central);
  }

  /// Returns how many blocks went.
  std::size_t halve_small(BucketIndex bucket, CentralHeap& central) noexcept {
    const std::size_t count = small_[bucket].count;
    shorten_small(bucket, small_[bucket].capacity / 2, central);
    report(central);
    return count - small_[bucket].count;
  }

  void drain_small(CentralHeap& central) noexcept {
    if (newest_small_ != nullptr) central.put(std::exchange(newest_small_, nullptr));
    for (BucketIndex bucket = 0; bucket < kBucketCount; ++bucket) shorten_small(bucket, 0, central);
    report(central);
    may_hold_small_.store(false, std::memory_order_relaxed);
  }

  [[nodiscard]] bool may_hold_large() const { return large_count() != 0; }
  [[nodiscard]] bool may_hold_small() const {
    return may_hold_small_.load(std::memory_order_relaxed);
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    if (newest_small_ != nullptr) visit(*newest_small_);
    for (const List& list : small_) {
      for (const Block* block = list.head; block != nullptr; block = block->next) visit(*block);
    }
    for (std::size_t index = 0; index < large_count(); ++index) visit(*large_[index]);
  }

  void count_allocation(const Block& block) noexcept {
    unreported_.add(block.size, block.requested);
  }
  void count_free(const Block& block) noexcept {
    unreported_.subtract(block.size, block.requested);
  }
  void count_hit(const Block& block) noexcept { ++hits_[block.bucket]; }
  void count_miss(const Block& block, const Misses& miss) noexcept {
    misses_[size_class(block.size)] += miss;
  }
  void report(CentralHeap& central) noexcept {
    central.usage().absorb(unreported_);
    reported_.absorb(std::exchange(unreported_, {}));
  }

  [[nodiscard]] Timeline& queue() const { return queue_; }
  Usage& reported() { return reported_; }
  [[nodiscard]] const auto& hits() const { return hits_; }
  [[nodiscard]] const auto& misses() const { return misses_; }

 private:
  struct List {
    Block* head = nullptr;
    std::uint32_t count = 0;
    std::uint32_t capacity = 0;
  };
  static constexpr std::size_t kMaxLarge = 7;
  static constexpr std::int64_t kMaxUnclosed = std::int64_t{1} << 62;

  [[nodiscard]] std::size_t large_count() const {
    return large_count_.load(std::memory_order_relaxed);
  }

  void shorten_small(BucketIndex bucket, std::size_t length, CentralHeap& central) noexcept {
    while (small_[bucket].count > length) central.put(pop_listed(bucket));
  }

  Block* pop_listed(BucketIndex bucket) noexcept {
    List& list = small_[bucket];
    Block* const block = list.head;
    if (block != nullptr) {
      list.head = block->next;
      --list.count;
    }
    return block;
  }

  // What warm calls leave alone comes first. At the start of a page, the rest would lie where a
  // slab's first slot does in another, and the processor would take one's stores for the other's.
  Usage reported_;
  std::array<Misses, kSizeClassCount> misses_;

  alignas(128) BiasedLock lock_;
  Timeline& queue_;
  std::atomic<bool> may_hold_small_{false};
  std::atomic<std::size_t> large_count_{0};
  Usage unreported_;
  /// Ahead of the lists, and in one place whatever its bucket: the processor can then start the
  /// next allocation before a free has looked its block up.
  Block* newest_small_ = nullptr;
  std::int64_t unclosed_bytes_ = 0;
  const std::size_t large_capacity_;
  std::array<Block*, kMaxLarge + 1> large_{};
  std::array<List, kBucketCount> small_;
  std::array<std::uint64_t, kSizeClassCount> hits_{};
};

}  // namespace streampool::engine
