#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "pool/base/units.hpp"
#include "pool/graph/position.hpp"

namespace streampool::engine {

/// The free part of a graph's memory, for a best fit. Neighbours merge only for a call that follows
/// the work on both, so that one queue's work does not keep memory from another.
class FreeRanges {
 public:
  struct Range {
    Extent extent;
    /// The driver's reservation or allocation that it is in, by its start. No block spans two.
    Address region = 0;
    Hazard hazard;
    /// Whether it is in chunks that are smaller than a page. Those merge with no others.
    bool is_subpage = false;
  };

  void add(Range range);
  void add_and_merge(Range range, const Position& position);
  /// Merges all that `position` follows.
  void merge(const Position& position);
  /// Takes the smallest that fits and that `position` follows.
  std::optional<Range> take(std::size_t size, std::size_t alignment, const Position& position,
                            bool is_subpage_only);
  /// All of `extent` is free.
  Range take_at(Extent extent);
  void forget(CaptureId capture);

 private:
  using Ranges = std::map<Address, Range>;

  Range remove(Ranges::iterator range);
  Range cut(Range range, Extent part);
  Ranges::iterator merge_with_next(Ranges::iterator range, const Position& position);

  Ranges by_address_;
  std::set<std::pair<std::size_t, Address>> by_size_;
};

}  // namespace streampool::engine
