#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "pool/heap/heap.hpp"

namespace streampool::engine {

/// A pool's main heap, and one for each side zone.
class Heaps {
 public:
  Heap& operator[](Zone zone) { return heaps_[index_of(zone)]; }
  const Heap& operator[](Zone zone) const { return heaps_[index_of(zone)]; }

  auto begin() { return heaps_.begin(); }
  auto end() { return heaps_.end(); }
  [[nodiscard]] auto begin() const { return heaps_.begin(); }
  [[nodiscard]] auto end() const { return heaps_.end(); }

  /// As `Heap::find_free`, in any of them.
  [[nodiscard]] Range* find_free(Extent extent, const ReuseFilter& filter) const noexcept {
    for (const Heap& heap : heaps_) {
      if (Range* const first = heap.find_free(extent, filter)) return first;
    }
    return nullptr;
  }

  void give(Range* range, Fence fence) noexcept { (*this)[range->zone].give(range, fence); }

  template <typename Count>
  [[nodiscard]] std::size_t sum(Count count) const {
    std::size_t total = 0;
    for (const Heap& heap : heaps_) total += std::invoke(count, heap);
    return total;
  }

 private:
  static std::size_t index_of(Zone zone) { return less_or_zero(static_cast<std::size_t>(zone), 1); }

  std::array<Heap, 3> heaps_;
};

}  // namespace streampool::engine
