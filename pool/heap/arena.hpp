#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "pool/base/record_pool.hpp"
#include "pool/heap/block.hpp"
#include "pool/heap/heaps.hpp"
#include "pool/heap/held_blocks.hpp"
#include "pool/heap/slabs.hpp"
#include "pool/heap/windows.hpp"
#include "pool/order/pending_work.hpp"
#include "pool/order/reuse_filter.hpp"
#include "pool/policy/request.hpp"

namespace streampool::engine {

/// A pool's heaps, slabs and windows. It turns ranges into blocks and back, makes no driver call,
/// and has no lock.
class Arena {
 public:
  enum class Effort : std::uint8_t {
    kQuick,     ///< In constant time.
    kThorough,  ///< Among the largest holes and the kept windows, in a time that is still bounded.
    kExhaustive,  ///< Overlooks no place, in any zone.
  };
  static constexpr Heap::Scope scope_of(Effort effort) {
    return effort == Effort::kExhaustive ? Heap::Scope::kAll : Heap::Scope::kLargest;
  }

  /// A queue takes no more than `max_batch` small blocks at a time.
  Arena(Owner& owner, std::size_t max_batch) : owner_(owner), max_batch_(max_batch) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Comes before any use of `queue` or its fences.
  void add_queue(Timeline& queue, bool is_among_many = false);

  /// As `Heap::add_region`.
  void add_region(Extent region, Zone zone, bool is_mapped, std::size_t least_block = 0);

  /// One large block, or a batch of small ones joined by `next`. Null if nothing fits.
  Block* take(const Request& request, ReuseFilter& filter, Effort effort);
  /// A block of the first `size` bytes of these free pieces, of no use until it is in a window.
  Block* take_pieces(const std::vector<Extent>& pieces, std::size_t size, ReuseFilter& filter);
  void move_into(Window& window, Block& block) noexcept;
  /// Makes a live block of its own of all from `boundary` on. That is a multiple of kSlabStep, in a
  /// window the start of a page, and leaves both parts large.
  Block& split(Block& block, Address boundary);

  /// Takes back a block, whose own fence covers all work on it.
  void put(Block* block) noexcept;
  /// After this, one `put_multi_fence` cannot fail.
  void reserve_multi_fence() { held_.reserve(); }
  /// Takes back a block that several queues may still be using.
  void put_multi_fence(Block* block, FenceSet fences);
  /// Takes out, oldest first, about `bytes` of the blocks that await several queues, if `filter`
  /// accepts all their fences. Once the queue has waited, they can be put back under its fence.
  Block* take_multi_fence(std::size_t bytes, ReuseFilter& filter, Effort effort) noexcept {
    return held_.take(bytes, effort == Effort::kExhaustive ? kUnlimited : policy::kRangesSearched,
                      filter);
  }

  std::vector<Fence> unfinished_work() { return pending_.unfinished(); }
  [[nodiscard]] bool awaits_device(const Timeline* except) const {
    return pending_.awaits_device(except);
  }
  /// Acts on all that polling has shown to be finished.
  void settle(Heap::Merging merging, Heap::Scope scope = Heap::Scope::kLargest) noexcept;
  void narrow_fences() {
    for (Heap& heap : heaps_) heap.narrow_fences();
  }
  void dismantle_empty_slabs() noexcept;

  /// Free bytes that some queue other than `except` may still be using.
  [[nodiscard]] std::size_t pending_bytes(const Timeline* except) const;
  /// Whether any of those could change where a large block goes.
  [[nodiscard]] bool has_large_pending(const Timeline* except) const;
  /// Those that a framework's queue gets back with no event for the whole device, once the queues
  /// that used them are done.
  [[nodiscard]] std::size_t returning_bytes(const Timeline& framework) const {
    return held_.returning_bytes(framework);
  }
  /// Those that no queue can have until an event for the whole device has finished.
  [[nodiscard]] std::size_t whole_device_bytes() const;
  /// All that has ever been taken.
  [[nodiscard]] std::size_t turnover() const;
  /// How many large blocks have ever been cut.
  [[nodiscard]] std::size_t cut_count() const { return cut_count_; }
  /// Pending bytes included.
  [[nodiscard]] std::size_t free_bytes() const;
  /// Of the slabs that pending slots keep from emptying. Some count twice.
  [[nodiscard]] std::size_t held_back_slab_bytes() const;

  /// Is told of free memory, of work that may still touch it, and of its block if it is one.
  using FreeVisitor = std::function<void(Extent, Fence, const Block*)>;
  /// Leaves out the unused ends of slabs.
  void for_each_free(const FreeVisitor& visit) const;
  void for_each_slab_end(const std::function<void(Extent)>& visit) const;
  /// No cache may hand out or take back a block meanwhile.
  void for_each_live(const std::function<void(const Block&)>& visit);

  /// Whether a slab among the large blocks has emptied since `forget_emptied_slabs`.
  [[nodiscard]] bool has_emptied_main_slab() const { return has_emptied_main_slab_; }
  void forget_emptied_slabs() { has_emptied_main_slab_ = false; }

  /// The zone that is to grow for a request that fits nowhere.
  [[nodiscard]] Zone growth_zone(const Request& request) const;
  /// Says when blocks of the side zones go to the main heap instead.
  void set_spill(policy::Spill spill) { spill_ = spill; }

  Heaps& heaps() { return heaps_; }
  [[nodiscard]] const Heaps& heaps() const { return heaps_; }
  [[nodiscard]] const Slabs& slabs() const { return slabs_; }
  Windows& windows() { return windows_; }
  [[nodiscard]] const Windows& windows() const { return windows_; }

  void check_invariants() const;

 private:
  [[nodiscard]] std::size_t batch(BucketIndex bucket) const {
    return std::min<std::size_t>(kBuckets[bucket].batch, max_batch_);
  }
  Block* take_anywhere(const Request& request, ReuseFilter& filter, Effort effort);
  Block* take_from(Zone zone, const Request& request, ReuseFilter& filter, Effort effort);
  Block* take_new_slab(Zone zone, const Request& request, ReuseFilter& filter, Effort effort);
  Block* take_loose(const Request& request, ReuseFilter& filter, Effort effort);
  Range* take_range(Zone zone, Layout layout, ReuseFilter& filter, Effort effort);
  Block* take_kept_window(std::size_t size, ReuseFilter& filter);
  bool dissolve_sparse_slabs(Effort effort);
  Block* make_block(Extent extent, Range* pieces, Fence fence) noexcept;
  void put_slot(Block* slot) noexcept;
  void put_slab(const Slab& slab) noexcept {
    has_emptied_main_slab_ |= slab.range->zone != Zone::kSlabs;
    heaps_.give(slab.range, slab.fence);
  }

  /// False once the slab zone has a segment that shares entries of the block map with its
  /// neighbours.
  bool may_have_loose_blocks_ = true;
  bool has_emptied_main_slab_ = false;
  Owner& owner_;
  const std::size_t max_batch_;
  RecordPool<Block> records_;
  PendingWork pending_;
  Heaps heaps_;
  BlockMap::Tables tables_;
  Slabs slabs_;
  Windows windows_;
  HeldBlocks held_;
  policy::Spill spill_;
  std::size_t cut_count_ = 0;
  /// The least that free slots have added up to since slabs were last dissolved.
  std::size_t settled_slot_bytes_ = 0;
};

}  // namespace streampool::engine
