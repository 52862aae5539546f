// Which free pages to stitch for a request. Planning changes nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/heap/arena.hpp"
#include "pool/pages/page_heap.hpp"

namespace streampool::engine {

struct WindowPlan {
  /// The kept window that is to grow, and where its pages end. With none, it is a new window.
  Window::Id base = Window::kNone;
  Address base_end = 0;
  /// To be mapped. They are as in a Window.
  std::vector<Extent> pieces;
  std::size_t page_count = 0;
  /// What a new window is to reserve, if it can.
  std::size_t addresses = 0;
  /// What they fall short by.
  std::size_t missing_bytes = 0;

  [[nodiscard]] std::size_t bytes() const {
    std::size_t sum = 0;
    for (const Extent piece : pieces) sum += piece.size;
    return sum;
  }
};

/// Which free memory a window may take. Each includes the ones before.
enum class Pieces : std::uint8_t {
  kWholePages,    ///< Of the main heap.
  kPartsOfPages,  ///< These save memory, but keep windows that share the pages from growing.
  kSideZones,     ///< Their pages are small, and so cost the most to map.
};

/// What a window is to be made of.
struct WindowSearch {
  const Heaps& heaps;
  const PageHeap& pages;
  const ReuseFilter& filter;
  Heap::Scope scope;
  std::size_t size;

  /// `base` is a window to extend, or null.
  [[nodiscard]] WindowPlan plan(const Window* base, Pieces pieces) const;
};

}  // namespace streampool::engine
