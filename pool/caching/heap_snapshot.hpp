// What a pool tells of itself.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "pool/heap/counts.hpp"
#include "pool/order/timeline.hpp"

namespace streampool::engine {

struct Stats {
  std::size_t requested_bytes = 0;
  std::size_t allocated_bytes = 0;
  std::size_t peak_allocated_bytes = 0;
  std::size_t pending_bytes = 0;
  std::size_t reserved_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t driver_calls = 0;
  std::uint64_t stitches = 0;
  std::uint64_t waits = 0;
};

/// Every byte of a pool at one moment.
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
  };

  struct Queue {
    Timeline* timeline = nullptr;
    std::size_t peak_allocated_bytes = 0;
    std::array<std::uint64_t, kSizeClassCount> hits;
    std::array<Misses, kSizeClassCount> misses;
  };

  Stats stats;
  std::vector<Item> items;
  std::vector<Queue> queues;
};

}  // namespace streampool::engine
