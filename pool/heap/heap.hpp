#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "pool/base/linked_list.hpp"
#include "pool/base/record_pool.hpp"
#include "pool/heap/address_index.hpp"
#include "pool/heap/free_log.hpp"
#include "pool/heap/range.hpp"
#include "pool/heap/size_index.hpp"
#include "pool/order/reuse_filter.hpp"
#include "pool/policy/policy.hpp"

namespace streampool::engine {

/// Best-fit placement over regions of addresses. It makes no driver call and has no lock.
///
/// A free range is ready, or pending under one timeline's fence. Neighbours on one timeline merge
/// and take the newer fence. Those on different ones stay apart, but a block may span them.
class Heap {
 public:
  enum class Merging : std::uint8_t {
    /// A pending range also absorbs ready neighbours, so that best fit sees each hole whole.
    kAbsorbReady,
    /// A busy queue holds back no more than it freed.
    kExact,
  };

  /// How far a search goes.
  enum class Scope : std::uint8_t {
    kLargest,  ///< The largest free ranges, in a time that does not follow the heap's size.
    kAll,
  };

  /// Comes before any fence of `queue` is given to the heap.
  void add_queue(Timeline& queue, bool is_among_many = false);

  /// In constant time, from what the queue may use at once. May overlook a place.
  Range* take_best_fit(Layout layout, ReuseFilter& filter);
  /// False if `take_best_fit` is sure to fail.
  [[nodiscard]] bool may_fit(std::size_t size, const Timeline& queue) const {
    return ready_.may_fit(size) || pending_[queue.slot()]->index.may_fit(size);
  }
  /// Also finds places that span several ranges. Prefers the shortest wait.
  Range* take_any_fit(Layout layout, ReuseFilter& filter, Scope scope);
  /// `extent` starts in `first`, and lies in free ranges that `filter` accepts.
  Range* take_at(Range* first, Extent extent, ReuseFilter& filter);
  void give(Range* range, Fence fence) noexcept;
  /// Cuts a taken range in two, and returns the upper part.
  Range* split_taken(Range* range, Address boundary) noexcept {
    Range* const upper = split(range, boundary);
    upper->next = nullptr;
    return upper;
  }
  /// After this, so many calls of `take_at` or `split_taken` cannot fail.
  void reserve_takes(std::size_t count) { records_.reserve(2 * count); }

  /// The `first` for `take_at`, if `filter` may take all of `extent`, which starts at a
  /// multiple of kMinPage. Null if it is in no mapped region of this heap.
  [[nodiscard]] Range* find_free(Extent extent, const ReuseFilter& filter) const noexcept;
  /// The longest stretches of mapped memory that `filter` may take, for a window of `size` bytes.
  [[nodiscard]] std::vector<Extent> runs(std::size_t size, const ReuseFilter& filter,
                                         Scope scope) const;

  /// Makes ready the ranges whose fences have finished. `merging` holds from now on.
  void settle(Merging merging) noexcept;
  /// Makes ready the parts of pending ranges that no unfinished free has touched. Slow.
  void narrow_fences();
  [[nodiscard]] Merging merging() const { return merging_; }

  /// New addresses, as a gap. `find_free` sees only regions of mapped pages. A block under
  /// `least_block` bytes gets a place there only from a search of Scope::kAll.
  void add_region(Extent region, Zone zone, bool is_mapped, std::size_t least_block = 0);
  /// The regions so far take blocks of any size from now on.
  void admit_all() noexcept { selective_regions_.clear(); }
  /// The least memory, at the start of one of a zone's gaps, that would make room for `layout`.
  struct Growth {
    Extent gap;
    std::size_t bytes = 0;
    /// Where the block would lie, and what it lacks in all: this gap's bytes, and any later ones'.
    Extent place;
    std::size_t total_bytes = 0;
  };
  [[nodiscard]] std::optional<Growth> plan_growth(Layout layout, Zone zone,
                                                  const ReuseFilter& filter) const;
  /// The same, but the block may also lie on free memory above the gap, and on further gaps. So the
  /// result's gap may be only the upper part of one, from a multiple of `granule`.
  [[nodiscard]] std::optional<Growth> plan_bridge(Layout layout, Zone zone,
                                                  const ReuseFilter& filter,
                                                  std::size_t granule) const;
  /// Memory has come to a part of a gap. The result is a taken range.
  Range* fill_gap(Extent extent);
  /// A taken range has lost its memory.
  void make_gap(Range* range) noexcept;
  /// A taken range that is a whole region has lost its memory and its addresses.
  void remove_region(Range* range) noexcept;

  /// Ranges that no queue can be using, and that may hold a page. `visit` must not change the heap.
  void for_each_finished(Scope scope, const std::function<void(Range*)>& visit) const;
  /// `extent` lies in one free range, and no queue can be using it.
  Range* take_finished(Range* range, Extent extent);

  /// All free memory, with the fence that `narrow_fences` would leave on it.
  void for_each_free_part(const std::function<void(Extent, Fence)>& visit) const;

  [[nodiscard]] std::size_t backed_bytes() const { return backed_bytes_; }
  /// Those of the regions that take a block of `size` bytes.
  [[nodiscard]] std::size_t backed_bytes_for(std::size_t size) const;
  /// In those regions, the free ranges that are too small for it. Slow.
  [[nodiscard]] std::size_t bytes_outgrown_by(std::size_t size) const;
  [[nodiscard]] std::size_t taken_bytes() const { return taken_bytes_; }
  [[nodiscard]] std::size_t free_bytes() const { return backed_bytes_ - taken_bytes_; }
  /// All that `take_at` has ever taken.
  [[nodiscard]] std::size_t turnover() const { return turnover_; }
  [[nodiscard]] std::size_t free_range_count() const { return free_range_count_; }
  /// The most that blocks have taken since the last call.
  std::size_t restart_peak() { return std::exchange(peak_taken_bytes_, taken_bytes_); }
  /// Free bytes that carry a fence, leaving out those of `except`.
  [[nodiscard]] std::size_t fenced_bytes(const Timeline* except) const;
  /// Those whose fence is device-wide, and no queue's own.
  [[nodiscard]] std::size_t whole_device_bytes() const;

  void check_invariants() const;

 private:
  /// The free ranges that carry one queue's fences.
  struct PendingRanges {
    /// Among many queues each holds little, so a coarser index and a shorter log will do.
    PendingRanges(Timeline& timeline, bool is_coarse)
        : index(is_coarse),
          log(is_coarse ? policy::kFreeLogLengthAmongMany : policy::kFreeLogLength),
          queue(&timeline),
          is_coarse(is_coarse) {}

    SizeIndex index;
    FreeLog log;
    Timeline* queue;
    /// No fence here is older.
    Epoch oldest = std::numeric_limits<Epoch>::max();
    bool is_coarse;
    bool is_listed = false;
  };

  struct SelectiveRegion {
    std::size_t size;
    std::size_t least_block;
  };

  [[nodiscard]] bool admits(const Range& range, std::size_t size) const;
  SizeIndex& index_of(const Timeline* queue) {
    return queue == nullptr ? ready_ : pending_[queue->slot()]->index;
  }
  template <typename Visit>
  void for_each_free(std::size_t count, std::size_t least, const ReuseFilter& filter,
                     Visit visit) const;
  Range* smallest_of_at_least(std::size_t size, const Timeline& queue);
  void make_ready_outside(Range* range, const std::vector<Extent>& freed);
  void list(Range* range) noexcept;
  void unlist(Range* range) noexcept;
  void merge_and_list(Range* range, Fence fence) noexcept;
  template <typename Inherit>
  Range* cut(Range* first, Extent extent, Inherit inherit);
  Range* split(Range* range, Address boundary) noexcept;
  void absorb_above(Range* range) noexcept;

  Merging merging_ = Merging::kAbsorbReady;
  std::size_t free_range_count_ = 0;
  std::size_t backed_bytes_ = 0;
  std::size_t peak_taken_bytes_ = 0;
  std::size_t taken_bytes_ = 0;
  std::size_t turnover_ = 0;
  std::vector<AddressIndex> regions_;
  std::map<Address, SelectiveRegion> selective_regions_;  // By their ends.
  SizeIndex ready_;
  std::vector<std::unique_ptr<PendingRanges>> pending_;  // By the timeline's slot.
  std::vector<PendingRanges*> listed_;  // All that are not empty, and some that are.
  LinkedList<Range> gaps_;
  RecordPool<Range> records_;
};

}  // namespace streampool::engine
