#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "pool/claim.hpp"
#include "pool/linked_list.hpp"
#include "pool/range.hpp"
#include "pool/record_pool.hpp"
#include "pool/request.hpp"
#include "pool/size_index.hpp"

namespace streampool::engine {

/// Best-fit placement over regions of addresses. It makes no driver call and has no lock.
///
/// A free range is ready, or carries one queue's stamp. Only neighbours of the same sort merge, so
/// that a stalled queue holds back no more than it freed; a block may span ranges of several sorts.
class Heap {
 public:
  /// Comes before any stamp of `queue` is given to the heap.
  void add_queue(Timeline& queue);

  /// In constant time, from what the queue may use at once. May overlook a place.
  Range* take_best_fit(Shape shape, Claim& claim);
  /// Overlooks nothing, in time linear in the free ranges. Prefers the shortest wait.
  Range* take_any_fit(Shape shape, Claim& claim);
  /// `extent` starts in `first`, and lies in free ranges that `claim` accepts.
  Range* take_at(Range* first, Extent extent, Claim& claim);
  void give(Range* range, Stamp stamp) noexcept;

  /// Makes ready the ranges whose stamps have finished.
  void settle() noexcept;

  /// New addresses, as a gap.
  void add_region(Extent region);
  /// The least memory, at the start of a gap, that would make room for `shape`, and that gap.
  struct Growth {
    Extent gap;
    std::size_t bytes = 0;
  };
  [[nodiscard]] std::optional<Growth> plan_growth(Shape shape, const Claim& claim) const;
  /// Memory has come to the start of a gap. The result is a taken range.
  Range* fill_gap(Extent extent);
  /// A taken range has lost its memory.
  void make_gap(Range* range) noexcept;
  /// A taken range that is a whole region has lost its memory and its addresses.
  void remove_region(Range* range) noexcept { records_.give(range); }

  /// Ranges that no queue can be using. `visit` must not change the heap.
  template <typename Visit>
  void for_each_ready(Visit visit) const {
    ready_.for_each(visit);
  }

  [[nodiscard]] std::size_t ready_bytes() const { return ready_.bytes(); }
  /// Free bytes that carry a stamp, leaving out those of `except`.
  [[nodiscard]] std::size_t stamped_bytes(const Timeline* except) const;

 private:
  /// The free ranges that carry one queue's stamps.
  struct Holding {
    SizeIndex index;
    Timeline* queue = nullptr;
    /// No stamp here is older.
    Epoch oldest = std::numeric_limits<Epoch>::max();
    bool is_listed = false;
  };

  SizeIndex& index_of(const Timeline* queue) {
    return queue == nullptr ? ready_ : holdings_[queue->slot()]->index;
  }
  template <typename Visit>
  void for_each_free(const Claim& claim, Visit visit) const;
  Range* smallest_of_at_least(std::size_t size, const Timeline& queue);
  Range* split(Range* range, Address boundary) noexcept;
  void absorb_above(Range* range) noexcept;

  SizeIndex ready_;
  std::vector<std::unique_ptr<Holding>> holdings_;  // By the timeline's slot.
  std::vector<Holding*> listed_;                    // All that are not empty, and some that are.
  LinkedList<Range> gaps_;
  RecordPool<Range> records_;
};

}  // namespace streampool::engine
