#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "pool/base/units.hpp"

namespace streampool::engine {

/// Where a pool's live bytes lie in its heaps, and where each goes in the host copy.
class LiveSpans {
 public:
  /// Blocks that are no farther apart share a span: a copy's start costs more than so many bytes.
  static constexpr std::size_t kLargestGap = 32 * kKiB;

  LiveSpans() = default;
  /// The blocks do not overlap, and may come in any order.
  explicit LiveSpans(std::vector<Extent> blocks);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// Visits what each span has within `pages`, with its offset in the host copy.
  void for_each_in(Extent pages, const std::function<void(Extent, std::size_t)>& visit) const;

 private:
  struct Span {
    Extent extent;
    std::size_t offset = 0;
  };

  /// By address.
  std::vector<Span> spans_;
  std::size_t bytes_ = 0;
};

}  // namespace streampool::engine
