#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "pool/base/invariant.hpp"
#include "pool/base/prefetch.hpp"
#include "pool/caching/usage.hpp"
#include "pool/heap/arena.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/policy/settings.hpp"

namespace streampool::engine {

/// The free blocks that one queue keeps, and its counts of what it has handed out. It has no lock.
class FreeLists {
 public:
  /// `capacity` is as in Settings.
  explicit FreeLists(std::optional<std::size_t> capacity)
      : large_capacity_(std::min(capacity.value_or(kUnlimited), policy::kMaxCachedLarge)) {
    for (BucketIndex bucket = 0; bucket < kBucketCount; ++bucket) {
      const std::size_t most = kBuckets[bucket].capacity;
      // The newest block is in no list.
      small_[bucket].capacity =
          static_cast<std::uint32_t>(capacity ? std::min(less_or_zero(*capacity, 1), most) : most);
    }
  }

  /// 0 unless a block of the request's size is here.
  Address allocate(const Request& request, std::size_t requested) noexcept {
    Block* const block =
        request.is_small() ? pop_small(request.bucket()) : pop_large(request.layout());
    if (block == nullptr) [[unlikely]] {
      return 0;
    }
    ++hits_[block->bucket];
    return hand_out(*block, requested);
  }

  /// Makes a block live. That overwrites its `next`.
  Address hand_out(Block& block, std::size_t requested) noexcept {
    block.is_live = true;
    block.requested = requested;
    unreported_.add(block.size, requested);
    return block.address;
  }
  void count_free(Block& block) noexcept {
    block.is_live = false;
    unreported_.subtract(block.size, block.requested);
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

  /// Returns the block if the list is now too long.
  const Block* push_large(Block* block) noexcept {
    if (!block->is_aside) may_hold_main_.store(true, std::memory_order_relaxed);
    const std::size_t count = large_count();
    large_[count] = block;
    large_count_.store(count + 1, std::memory_order_relaxed);
    return count >= large_capacity_ ? block : nullptr;
  }

  /// Counts freed bytes. True if more than `interval` has been freed, and not taken back, since
  /// the last time it was true.
  bool is_event_due(std::size_t freed, std::int64_t interval) noexcept {
    bytes_since_event_ =
        std::min(bytes_since_event_ + static_cast<std::int64_t>(freed), kMaxBytesSinceEvent);
    if (bytes_since_event_ <= interval) return false;
    bytes_since_event_ = 0;
    return true;
  }

  /// For before a drain takes the central lock, so that its cache misses come outside that.
  void prefetch_large() const noexcept {
    for (std::size_t index = 0; index < large_count(); ++index) {
      prefetch_to_write(large_[index]->pieces);
      BlockMap::prefetch(*large_[index]);
    }
  }

  void drain_large(Arena& arena) noexcept {
    const std::size_t count = large_count();
    for (std::size_t index = 0; index < count; ++index) arena.put(large_[index]);
    large_count_.store(0, std::memory_order_relaxed);
    may_hold_main_.store(false, std::memory_order_relaxed);
  }

  /// Returns how many bytes went.
  std::size_t halve_small(BucketIndex bucket, Arena& arena) noexcept {
    const std::size_t count = small_[bucket].count;
    shorten_small(bucket, small_[bucket].capacity / 2, arena);
    return (count - small_[bucket].count) * kBuckets[bucket].size;
  }

  void drain_small(Arena& arena) noexcept {
    if (newest_small_ != nullptr) arena.put(std::exchange(newest_small_, nullptr));
    for (BucketIndex bucket = 0; bucket < kBucketCount; ++bucket) shorten_small(bucket, 0, arena);
    may_hold_small_.store(false, std::memory_order_relaxed);
  }

  // Any thread may ask these three.
  [[nodiscard]] bool may_hold_large() const { return large_count() != 0; }
  /// A large block that is not aside.
  [[nodiscard]] bool may_hold_main() const {
    return may_hold_main_.load(std::memory_order_relaxed) && may_hold_large();
  }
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

  /// Adds the changes since the last call to the pool's usage.
  void report(Usage& pool) noexcept {
    pool.absorb(unreported_);
    reported_.absorb(std::exchange(unreported_, {}));
  }
  Usage& reported() { return reported_; }
  [[nodiscard]] const auto& hits() const { return hits_; }

  void check_invariants(const Timeline& queue) const {
    for_each([&](const Block& block) {
      check_invariant(!block.is_live && !block.has_metadata, "a cached block is free");
      check_invariant(block.fence.precedes(queue), "a queue may use its cached blocks at once");
    });
  }

 private:
  struct List {
    Block* head = nullptr;
    std::uint32_t count = 0;
    std::uint32_t capacity = 0;
  };
  static constexpr std::int64_t kMaxBytesSinceEvent = std::int64_t{1} << 62;

  [[nodiscard]] std::size_t large_count() const {
    return large_count_.load(std::memory_order_relaxed);
  }

  Block* pop_small(BucketIndex bucket) noexcept {
    if (newest_small_ != nullptr && newest_small_->bucket == bucket) [[likely]] {
      return std::exchange(newest_small_, nullptr);
    }
    return pop_listed(bucket);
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
        bytes_since_event_ = std::max<std::int64_t>(bytes_since_event_, 0) - size;
        return block;
      }
    }
    return nullptr;
  }

  void shorten_small(BucketIndex bucket, std::size_t length, Arena& arena) noexcept {
    while (small_[bucket].count > length) arena.put(pop_listed(bucket));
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

  std::atomic<bool> may_hold_small_{false};
  std::atomic<std::size_t> large_count_{0};
  Usage unreported_;
  /// Ahead of the lists, and in one place whatever its bucket: the processor can then start the
  /// next allocation before a free has looked its block up.
  Block* newest_small_ = nullptr;
  std::int64_t bytes_since_event_ = 0;
  const std::size_t large_capacity_;
  std::array<Block*, policy::kMaxCachedLarge + 1> large_{};
  std::array<List, kBucketCount> small_;
  std::array<std::uint64_t, kSizeClassCount> hits_{};
  Usage reported_;
  /// On a cache line of its own, so that to read it slows no warm call of a block that is aside.
  alignas(64) std::atomic<bool> may_hold_main_{false};
};

}  // namespace streampool::engine
