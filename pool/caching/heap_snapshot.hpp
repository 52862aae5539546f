// What a pool tells of itself.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "pool/base/call_site.hpp"
#include "pool/caching/usage.hpp"
#include "pool/heap/block.hpp"

namespace streampool::engine {

struct Stats {
  std::size_t requested_bytes = 0;
  std::size_t allocated_bytes = 0;
  std::size_t peak_allocated_bytes = 0;
  std::size_t pending_bytes = 0;
  std::size_t reserved_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
  /// Host pages, which `reserved_bytes` leaves out.
  std::size_t overflow_bytes = 0;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t driver_calls = 0;
  std::uint64_t stitches = 0;
  std::uint64_t waits = 0;
};

/// A pool at one moment. Each layer adds what it holds.
struct HeapSnapshot {
  enum class State : std::uint8_t { kLive, kPending, kCached };

  struct Item {
    Extent extent;
    State state = State::kLive;
    std::size_t requested = 0;
    /// The one that allocated it, that it awaits, or whose cache has it. May be null.
    Timeline* queue = nullptr;
    std::string tag;
    /// Of a block in a window.
    std::vector<Extent> pieces;
    CallSiteId call_site = kNoCallSite;
  };

  struct Queue {
    Timeline* timeline = nullptr;
    std::size_t peak_allocated_bytes = 0;
    std::array<std::uint64_t, kSizeClassCount> hits;
    std::array<Misses, kSizeClassCount> misses;
  };

  /// `block` is null for memory that is no block.
  void add_free(Extent extent, Fence fence = {}, const Block* block = nullptr) {
    const bool is_pending = !fence.is_finished();
    if (is_pending) stats.pending_bytes += extent.size;
    if (!has_items || extent.size == 0) return;
    items.push_back({extent,
                     is_pending ? State::kPending : State::kCached,
                     0,
                     is_pending ? fence.timeline : nullptr,
                     {},
                     pieces_of(block)});
  }
  void add_live(const Block& block) {
    items.push_back({block.extent(),
                     State::kLive,
                     block.requested,
                     block.fence.timeline,
                     {},
                     pieces_of(&block)});
  }

  /// Whether every byte and queue is listed, or only `stats` is filled.
  bool has_items = false;
  /// Blocks in none of the core's heaps, to be listed if they are live. That can be read only with
  /// every cache locked.
  std::vector<const Block*> unpooled_blocks;

  Stats stats;
  std::vector<Item> items;
  std::vector<Queue> queues;

 private:
  static std::vector<Extent> pieces_of(const Block* block) {
    std::vector<Extent> pieces;
    if (block == nullptr || block->window == 0) return pieces;
    for (const Range* piece = block->pieces; piece != nullptr; piece = piece->next) {
      pieces.push_back(piece->extent());
    }
    std::ranges::reverse(pieces);
    return pieces;
  }
};

}  // namespace streampool::engine
