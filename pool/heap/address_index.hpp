#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/base/units.hpp"
#include "pool/heap/range.hpp"

namespace streampool::engine {

/// One region's free ranges by address, for addresses at which a page may start. A range is filed
/// under the first such address in it, so an update takes constant time whatever its size.
class AddressIndex {
 public:
  explicit AddressIndex(Extent region) : region_(region) {}

  [[nodiscard]] bool covers(Address address) const {
    return address - region_.address < region_.size;
  }

  /// Comes before any range below `end`, which is a multiple of kMinPage, is inserted.
  void extend_to(Address end) {
    const std::size_t words = (step_of(end) / 64) + 1;
    if (words <= filed_.size()) return;
    ranges_.resize((words * 64) + 1);
    filed_.resize(words);
  }

  // Nothing predicts whether a page starts in a range, so these two mask and do not branch.
  void insert(Range* range) noexcept {
    const auto [step, mask] = place_of(*range);
    ranges_[(step + 1) & mask] = range;
    filed_[step / 64] |= bit(step) & mask;
  }
  void erase(const Range* range) noexcept {
    const auto [step, mask] = place_of(*range);
    filed_[step / 64] &= ~(bit(step) & mask);
  }

  /// The free range that holds the start of a page, if any does.
  [[nodiscard]] Range* find(Address page) const noexcept {
    std::size_t word = step_of(page) / 64;
    std::uint64_t steps = filed_[word] & ((bit(step_of(page)) << 1) - 1);
    while (steps == 0) {
      if (word == 0) return nullptr;
      steps = filed_[--word];
    }
    Range* const range = ranges_[(word * 64) + static_cast<std::size_t>(std::bit_width(steps))];
    return page < range->end() ? range : nullptr;
  }

 private:
  struct Place {
    std::size_t step;
    /// All ones if a page starts in the range, and otherwise 0.
    std::uint64_t mask;
  };

  [[nodiscard]] Place place_of(const Range& range) const {
    const Address first = round_up(range.address, kMinPage);
    return {step_of(first), -std::uint64_t{first < range.end()}};
  }
  static std::uint64_t bit(std::size_t step) { return std::uint64_t{1} << (step % 64); }
  [[nodiscard]] std::size_t step_of(Address address) const {
    return (address - region_.address) / kMinPage;
  }

  Extent region_;
  std::vector<std::uint64_t> filed_;
  /// From 1. The first entry takes the ranges in which no page starts, and is never read.
  std::vector<Range*> ranges_;
};

}  // namespace streampool::engine
