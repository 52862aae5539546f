#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "pool/base/record_pool.hpp"
#include "pool/heap/block.hpp"
#include "pool/heap/heap.hpp"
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
    kThorough,  ///< Overlooks no place, kept windows included.
    kAnyZone,   ///< The same, in any zone.
  };

  /// A queue takes no more than `max_batch` small blocks at a time.
  Arena(Owner& owner, std::size_t max_batch) : owner_(owner), max_batch_(max_batch) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Comes before any use of `queue` or its fences.
  void add_queue(Timeline& queue);

  /// One large block, or a batch of small ones joined by `next`. Null if nothing fits.
  Block* take(const Request& request, ReuseFilter& filter, Effort effort);
  /// A block of the first `size` bytes of free runs of pages, of no use until it is in a window.
  Block* take_pieces(const std::vector<Extent>& pieces, std::size_t size, ReuseFilter& filter);
  void move_into(Window& window, Block& block) noexcept;

  /// Takes back a block, whose own fence covers all work on it.
  void put(Block* block) noexcept;
  /// After this, one `put_multi_fence` cannot fail.
  void reserve_multi_fence() {
    if (multi_fence_.size() == multi_fence_.capacity())
      multi_fence_.reserve((2 * multi_fence_.size()) + 1);
  }
  /// Takes back a block that several queues may still be using.
  void put_multi_fence(Block* block, FenceSet fences);
  /// Takes out, oldest first, about `bytes` of the blocks that await several queues, if `filter`
  /// accepts all their fences. Once the queue has waited, they can be put back under its fence.
  Block* take_multi_fence(std::size_t bytes, ReuseFilter& filter) noexcept;

  std::vector<Fence> unfinished_work() { return pending_.unfinished(); }
  [[nodiscard]] bool awaits_device(const Timeline* except) const {
    return pending_.awaits_device(except);
  }
  /// Acts on all that polling has shown to be finished.
  void settle(Heap::Merging merging) noexcept;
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
  [[nodiscard]] std::size_t returning_bytes(const Timeline& framework) const;
  /// Those that no queue can have until an event for the whole device has finished.
  [[nodiscard]] std::size_t whole_device_bytes() const;
  /// All that has ever been taken.
  [[nodiscard]] std::size_t turnover() const;
  /// Pending bytes included.
  [[nodiscard]] std::size_t free_bytes() const;
  /// Of the slabs that pending slots keep from emptying. Some count twice.
  [[nodiscard]] std::size_t held_back_slab_bytes() const;

  /// Is told of free memory, of work that may still touch it, and of its block if it is one.
  using FreeVisitor = std::function<void(Extent, Fence, const Block*)>;
  /// Leaves out the unused ends of slabs.
  void for_each_free(const FreeVisitor& visit) const;
  /// No cache may hand out or take back a block meanwhile. `visit_end` is told of the unused ends
  /// of slabs.
  void for_each_live(const std::function<void(const Block&)>& visit,
                     const std::function<void(Extent)>& visit_end);

  /// Whether a slab among the large blocks has emptied since `forget_emptied_slabs`.
  [[nodiscard]] bool has_emptied_main_slab() const { return has_emptied_main_slab_; }
  void forget_emptied_slabs() { has_emptied_main_slab_ = false; }

  /// The zone that is to grow for a request that fits nowhere.
  [[nodiscard]] Zone growth_zone(const Request& request) const;
  /// Short of memory, pages that only some sizes can use are a waste.
  void allow_side_zones_to_grow(bool allowed) { side_zones_may_grow_ = allowed; }

  Heap& heap(Zone zone) { return heaps_[static_cast<std::size_t>(zone)]; }
  [[nodiscard]] const Heap& heap(Zone zone) const { return heaps_[static_cast<std::size_t>(zone)]; }
  [[nodiscard]] const Slabs& slabs() const { return slabs_; }
  Windows& windows() { return windows_; }
  [[nodiscard]] const Windows& windows() const { return windows_; }

  void check_invariants() const;

 private:
  struct MultiFenceBlock {
    Block* block = nullptr;
    FenceSet fences;
  };

  [[nodiscard]] std::size_t batch(BucketIndex bucket) const {
    return std::min<std::size_t>(kBuckets[bucket].batch, max_batch_);
  }
  Block* take_from(Zone zone, const Request& request, ReuseFilter& filter, Effort effort);
  Block* take_new_slab(Zone zone, const Request& request, ReuseFilter& filter, Effort effort);
  Range* take_range(Zone zone, Layout layout, ReuseFilter& filter, Effort effort);
  Block* take_kept_window(std::size_t size, ReuseFilter& filter);
  Block* make_block(Zone zone, Extent extent, Range* pieces, const ReuseFilter& filter) noexcept;
  void put_slot(Block* slot) noexcept;
  void put_under(Block* block, const FenceSet& at_most_one) noexcept;
  void put_slab(const Slab& slab) noexcept {
    heap(slab.zone).give(slab.range, slab.fence);
    has_emptied_main_slab_ |= slab.zone == Zone::kMain;
  }

  bool side_zones_may_grow_ = true;
  bool has_emptied_main_slab_ = false;
  Owner& owner_;
  const std::size_t max_batch_;
  RecordPool<Block> records_;
  PendingWork pending_;
  std::array<Heap, kZones.size()> heaps_;
  Slabs slabs_;
  Windows windows_;

  // A range or a slab has room for one fence. Blocks that need more wait here: those that
  // several queues use, and slots whose slab awaits another queue.
  std::vector<MultiFenceBlock> multi_fence_;
  Block* waiting_slots_ = nullptr;
  std::size_t held_back_bytes_ = 0;
};

}  // namespace streampool::engine
