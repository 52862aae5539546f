#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>

#include "pool/base/linked_list.hpp"
#include "pool/heap/block.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/heap/heap.hpp"
#include "pool/order/reuse_filter.hpp"
#include "pool/policy/buckets.hpp"

namespace streampool::engine {

/// The slabs of every bucket, and which of their slots are free. It has no lock.
class Slabs {
 public:
  Slabs() = default;
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs();

  /// A slab's bookkeeping, made apart from `add` because it can fail.
  static std::unique_ptr<Slab> make(BucketIndex bucket, Owner& owner);
  void add(std::unique_ptr<Slab> slab, Range* range, Fence fence) noexcept;

  /// Up to `count` slots, joined by `next`, from one slab that `filter` accepts. It gives up after
  /// `max_slabs` slabs.
  Block* take(BucketIndex bucket, std::size_t count, ReuseFilter& filter, std::size_t max_slabs);

  /// The bytes of all slots that have ever been taken.
  [[nodiscard]] std::size_t turnover() const { return turnover_; }
  /// Of the free slots.
  [[nodiscard]] std::size_t free_bytes() const { return free_bytes_; }
  [[nodiscard]] std::size_t free_bytes(BucketIndex bucket) const {
    return free_slots_[bucket] * kBuckets[bucket].size;
  }

  /// The slabs that have free slots, or all of them.
  void for_each(bool with_full, const std::function<void(const Slab&)>& visit) const;
  /// The slots of dissolved slabs that are still out.
  void for_each_remaining(const std::function<void(const Block&)>& visit) const;

  /// Whether the slab's one fence can stand for the slot's too.
  static bool can_put(const Block& slot) {
    const Fence held = slot.slab->fence;
    return held.timeline == slot.fence.timeline || held.is_finished() || slot.fence.is_finished();
  }
  /// Returns the slab if that leaves it empty. In their own zone empty slabs stay, so that work
  /// that repeats needs no more of them after its first round.
  std::unique_ptr<Slab> put(Block& slot) noexcept;
  void dismantle_empty(const std::function<void(const Slab&)>& on_each) noexcept;

  /// Gives the free slots of `heap`'s slabs that are at least half empty back to that heap, where
  /// they serve any size. The slots that are out go back one by one.
  void dissolve_sparse(Heap& heap, BlockMap::Tables& tables);
  /// For a slot of a dissolved slab, in place of `put`.
  void put_remaining(Block& slot, Heap& heap, BlockMap::Tables& tables) noexcept;

  void check_invariants() const;

 private:
  void count_free(const Slab& slab, std::ptrdiff_t slots) noexcept;
  std::unique_ptr<Slab> dismantle(LinkedList<Slab>& list, Slab* slab) noexcept;
  void dissolve(Slab& slab, Heap& heap, BlockMap::Tables& tables);

  std::array<LinkedList<Slab>, kBucketCount> with_room_;
  LinkedList<Slab> full_;
  /// They stay for the records of the slots that are out.
  LinkedList<Slab> dissolved_;
  std::array<std::size_t, kBucketCount> free_slots_{};
  std::size_t free_bytes_ = 0;
  std::size_t turnover_ = 0;
};

}  // namespace streampool::engine
