#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/base/linked_list.hpp"
#include "pool/base/units.hpp"
#include "pool/heap/range.hpp"
#include "pool/policy/tuning.hpp"

namespace streampool::engine {

/// Free ranges by size, in constant time: 16 bins for each doubling, and bitmaps of those in use.
class SizeIndex {
 public:
  static constexpr std::size_t kBins = 639;

  /// A coarse index has 4 bins for each doubling, and a quarter of the size.
  explicit SizeIndex(bool is_coarse = false)
      : coarseness_(is_coarse ? 2 : 0), bins_(((kBins - 1) >> coarseness_) + 1) {}

  static constexpr std::size_t bin_of(std::size_t size) {
    const std::size_t units = size / kMinAlignment;
    const auto width = static_cast<std::size_t>(std::bit_width(units | bit(kStepBits)));
    const std::size_t shift = width - kStepBits - 1;
    return std::min((shift << kStepBits) + (units >> shift), kBins - 1);
  }

  /// Ties go by position, so that placement does not depend on the order of earlier frees.
  static bool is_better(const Range& one, const Range& other) {
    return one.size != other.size ? one.size < other.size : one.position() < other.position();
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  void insert(Range* range) {
    const std::size_t bin = bin_of(range->size) >> coarseness_;
    range->bin = static_cast<std::uint16_t>(bin);
    bins_[bin].push_front(range);
    used_bins_[bin / 64] |= bit(bin % 64);
    used_words_ |= bit(bin / 64);
    bytes_ += range->size;
  }

  void erase(Range* range) {
    const std::size_t bin = range->bin;
    bins_[bin].remove(range);
    bytes_ -= range->size;
    // With no branch, since nothing predicts whether the bin is now empty.
    used_bins_[bin / 64] ^= std::uint64_t{bins_[bin].front() == nullptr} << (bin % 64);
    used_words_ ^= std::uint64_t{used_bins_[bin / 64] == 0} << (bin / 64);
  }

  /// The smallest range of at least `size`. In a long bin it looks at the first few only, and
  /// so may settle for a larger range, or find none.
  [[nodiscard]] Range* best_fit(std::size_t size) const {
    const std::size_t bin = bin_of(size) >> coarseness_;
    if (Range* const best = best_in(bin, size)) return best;
    const std::size_t larger = first_used_bin(bin + 1);
    return larger < kBins ? best_in(larger, size) : nullptr;
  }

  /// False if no range is that large.
  [[nodiscard]] bool may_fit(std::size_t size) const {
    return first_used_bin(bin_of(size) >> coarseness_) < kBins;
  }

  /// Larger bins first: up to `count` ranges, and down to the bin of `least`.
  template <typename Visit>
  void for_each_largest(std::size_t count, std::size_t least, Visit visit) const {
    const std::size_t lowest = bin_of(least) >> coarseness_;
    for (std::size_t word = used_bins_.size(); word-- > lowest / 64;) {
      for (std::uint64_t used = used_bins_[word]; used != 0; used ^= std::bit_floor(used)) {
        const std::size_t bin = (word * 64) + static_cast<std::size_t>(std::bit_width(used)) - 1;
        if (bin < lowest) return;
        for (Range* range = bins_[bin].front(); range != nullptr; range = range->next) {
          if (count-- == 0) return;
          visit(range);
        }
      }
    }
  }

  /// Smaller bins first. `visit` may erase the range that it is given, and no other.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::size_t bin = first_used_bin(0); bin < kBins; bin = first_used_bin(bin + 1)) {
      for (Range* range = bins_[bin].front(); range != nullptr;) {
        Range* const next = range->next;
        visit(range);
        range = next;
      }
    }
  }

 private:
  static constexpr std::size_t kStepBits = 4;

  static constexpr std::uint64_t bit(std::size_t position) { return std::uint64_t{1} << position; }

  [[nodiscard]] std::size_t first_used_bin(std::size_t from) const {
    std::size_t word = from / 64;
    std::uint64_t bins = used_bins_[word] & ~(bit(from % 64) - 1);
    if (bins == 0) {
      const std::uint64_t words = used_words_ & ~(bit(word + 1) - 1);
      if (words == 0) return kBins;
      word = static_cast<std::size_t>(std::countr_zero(words));
      bins = used_bins_[word];
    }
    return (word * 64) + static_cast<std::size_t>(std::countr_zero(bins));
  }

  [[nodiscard]] Range* best_in(std::size_t bin, std::size_t size) const {
    Range* best = nullptr;
    Range* range = bins_[bin].front();
    for (int seen = 0; range != nullptr && seen < policy::kRangesScannedPerBin;
         range = range->next, ++seen) {
      if (range->size >= size && (best == nullptr || is_better(*range, *best))) best = range;
    }
    return best;
  }

  std::size_t bytes_ = 0;
  std::uint64_t used_words_ = 0;
  std::array<std::uint64_t, (kBins / 64) + 1> used_bins_{};
  const unsigned coarseness_;
  std::vector<LinkedList<Range>> bins_;
};

}  // namespace streampool::engine
