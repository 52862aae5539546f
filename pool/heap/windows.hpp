#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "pool/heap/heap.hpp"
#include "pool/order/reuse_filter.hpp"

namespace streampool::engine {

/// Scattered pages of the heap, mapped a second time, side by side. It owns none of them: a block
/// that is reached through it takes the pieces from the heap, from the first one on.
struct Window {
  using Id = std::uint32_t;
  static constexpr Id kNone = 0;

  Extent reservation;
  /// The bytes mapped there: the sum of the pieces.
  std::size_t size = 0;
  std::vector<Extent> pieces;

  Id id = kNone;
  bool is_in_use = false;
  /// Covers all work through it, since each block in it inherits the one before's fences.
  Fence fence;
  std::uint64_t last_use = 0;
};

/// The windows that a pool keeps. It makes no driver call and has no lock.
class Windows {
 public:
  /// `size` is that of the request for which it was made.
  Window& add(Extent reservation, std::vector<Extent> pieces, std::size_t size);

  /// A window whose first `size` bytes `filter` may take from the heap.
  Window* find(std::size_t size, const Heap& heap, const ReuseFilter& filter);
  void enter(Window& window) noexcept;
  void leave(Window::Id id, Fence fence) noexcept;

  /// Addresses that the caller is to unmap.
  struct Closed {
    Extent mapped;
    /// Empty if the rest of the window stays.
    Extent reservation;
  };
  /// Down to `bound`, least recently used first. One that work may still go through stays.
  std::vector<Closed> evict(policy::WindowUsage bound);
  /// Cuts each window short at the first of these pages, which are sorted and which no queue uses.
  std::vector<Closed> cut_at(const std::vector<Extent>& pages);

  [[nodiscard]] policy::WindowUsage usage() const { return usage_; }

 private:
  void remove(const Window& window) noexcept;

  std::vector<std::unique_ptr<Window>> by_id_;
  /// For each of SizeIndex's bins, the windows that have served it, earliest first. Work that
  /// repeats finds its window here, and the same one each time, so it soon needs no new ones.
  std::vector<std::vector<Window*>> by_bin_;
  policy::WindowUsage usage_;
  std::uint64_t uses_ = 0;
};

}  // namespace streampool::engine
