// The engine's decisions, as pure functions of a pool's load. tuning.hpp has their numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "pool/policy/request.hpp"
#include "pool/policy/settings.hpp"
#include "pool/policy/tuning.hpp"

namespace streampool::engine::policy {

struct PoolLoad {
  std::size_t reserved_bytes = 0;
  /// Those that have used the pool, those that have lately, and those that its device knows.
  std::size_t queue_count = 0;
  std::size_t active_queue_count = 0;
  std::size_t device_queue_count = 0;
  /// As in Settings.
  std::optional<std::size_t> max_pending;
  /// As `is_near_limit` said when the pool last grew or shrank.
  bool is_near_limit = false;
};

/// The free memory that other queues' work keeps from a request.
struct Backlog {
  std::size_t bytes = 0;
  /// All of the pool's free memory, and the most that it has had in use.
  std::size_t free_bytes = 0;
  std::size_t peak_in_use = 0;
};

/// A pool at a miss.
struct Footprint {
  /// What its heaps hold, and the most that blocks have taken of that, the request included.
  std::size_t bytes = 0;
  std::size_t peak_bytes = 0;
  std::size_t headroom = 0;
  /// As `StitchDebt::pages`.
  std::size_t debt = 0;
  /// As GrowthTrend says.
  bool are_blocks_growing = false;
};

/// New memory that is being planned.
struct Growth {
  Zone zone = Zone::kMain;
  std::size_t request = 0;
  /// What the request lacks.
  std::size_t needed = 0;
  /// Of the zone's heap.
  std::size_t heap_bytes = 0;
  /// What the pool held before it was last trimmed, until it has regrown to that.
  std::size_t former_bytes = 0;
  /// As in Settings.
  std::size_t min_growth = 0;
  /// As GrowthTrend says.
  std::size_t creep_bytes = 0;
  /// Whether time counts for more than memory.
  bool is_hasty = false;
};

/// A window that is being planned.
struct Stitch {
  /// What the pool would have to grow by without it, and with it.
  std::size_t growth = 0;
  std::size_t missing = 0;
  std::size_t page_count = 0;
  /// Whether most of it is mapped already.
  bool is_extension = false;
};

/// When blocks of the side zones go to the main heap, and no zone but the main one grows.
struct Spill {
  /// While less than this is free there.
  std::size_t below_free_bytes = 0;
  /// And in any case for so many more bytes.
  std::size_t bytes = 0;

  static constexpr Spill always() { return {.below_free_bytes = kUnlimited}; }
  static constexpr Spill for_a_while() { return {kMinHeadroomForSideZones, kSpillBetweenMoves}; }
  [[nodiscard]] bool holds(std::size_t main_free_bytes) const {
    return main_free_bytes < below_free_bytes || bytes != 0;
  }
};

enum class GrowthGoal : std::uint8_t {
  kLeastMemory,  ///< Where it pays, stitch the free pages, and add only what they lack.
  kNoWindow,
  kLeastTime,  ///< No window, and large pages.
};

/// A number of windows, and the bytes of their addresses.
struct WindowUsage {
  std::size_t count = 0;
  std::size_t bytes = 0;

  [[nodiscard]] bool exceeds(WindowUsage bound) const {
    return count > bound.count || bytes > bound.bytes;
  }
};

// Modes.

constexpr bool has_many_queues(std::size_t queue_count) { return queue_count > kManyQueues; }
bool is_near_limit(std::size_t reserved, std::size_t headroom, std::size_t next_growth);
constexpr bool may_side_zones_grow(std::size_t headroom) {
  return headroom >= kMinHeadroomForSideZones;
}

inline constexpr std::int64_t kNoEvents = std::numeric_limits<std::int64_t>::max();
inline constexpr std::int64_t kEventAtEveryFree = std::numeric_limits<std::int64_t>::min();
/// How many bytes a queue may free before it records an event that others can wait for.
std::int64_t event_interval(const PoolLoad& load);

// Searching and waiting.

/// Whether a request for the main heap may leave the side zones' blocks in other queues' caches.
/// Their queues then need not cut them again, but their pages cannot be stitched.
bool may_spare_side_blocks(const PoolLoad& load, std::size_t side_bytes);
/// Whether a miss of `size` bytes may map a page rather than search every queue, if one did lately.
bool may_skip_search(const PoolLoad& load, std::size_t size, std::size_t initial_size);
/// How many bytes a pool with many queues may hand out between two such searches.
std::size_t search_interval(const PoolLoad& load, std::size_t min_growth);

/// Whether a miss of `size` bytes should wait for some of the backlog before the pool grows.
bool is_excessive(const PoolLoad& load, const Backlog& backlog, std::size_t size);
/// Without `max_pending`, the most that is not excessive.
std::size_t tolerated_backlog(std::size_t peak_in_use, std::size_t size);
/// Whether the backlog is worth an event for the whole device, which may void a capture.
bool is_worth_device_event(const Backlog& backlog, std::size_t size);
/// Whether a queue may be made to wait for another once the pool cannot grow.
bool may_wait_when_full(const PoolLoad& load, bool is_framework);

// Growing.

/// For a backlog that is not excessive.
GrowthGoal growth_goal(const PoolLoad& load, const Backlog& backlog);
/// How much to map, even if the request lacks less.
std::size_t growth_step(const Growth& growth, const Footprint& footprint);
/// The largest page to add.
std::size_t page_size(const Growth& growth, const Footprint& footprint);
/// The first of the fewest pages of like size, up to `largest`, that make up `bytes`.
std::size_t next_page_size(std::size_t bytes, std::size_t largest, std::size_t granule);
/// What to ask for, if there is memory to spare.
std::size_t segment_size(const Growth& growth, const Footprint& footprint, bool is_replacement);
/// The addresses to reserve for a heap, in a process whose pools hold `addresses_in_use`.
std::size_t region_size(Zone zone, std::size_t device_bytes, std::size_t heap_bytes,
                        std::size_t addresses_in_use);
/// What a graph's heap takes from its pool for a block of `size` bytes.
std::size_t graph_chunk_size(std::size_t size, std::size_t headroom);

// Sharing idle memory between sizes.

Spill spill(std::size_t headroom, bool can_map, std::size_t min_growth);
/// Whether a side zone should grow at the cost of a main heap with so many free bytes.
bool should_move_pages(const Footprint& footprint, std::size_t main_free_bytes);
/// The least block for a pinned segment that is made for one of `size` bytes.
constexpr std::size_t least_pinned_block(std::size_t size) {
  return size > kMaxOpenPinnedSegment ? size / kLeastShareOfPinnedSegment : 0;
}
/// Whether the free memory that is too small for a request of `size` bytes is worth replacing.
constexpr bool has_outgrown_segments(std::size_t size, std::size_t free_bytes) {
  return size > kMinPage && free_bytes >= size / 2;
}
/// Whether slots that have come free, out of all slabs' bytes, are worth offering to other sizes.
constexpr bool is_worth_dissolving(std::size_t freed_bytes, std::size_t slab_bytes) {
  return freed_bytes >= std::max(kMinBytesToDissolve, slab_bytes / kDissolveShare);
}

// Stitching.

/// Without room, a pool stitches whatever that costs. It leaves some for the device's other users.
constexpr bool has_room_to_grow(const Footprint& footprint, std::size_t growth) {
  return growth <= footprint.headroom / 2;
}
/// How far that growth would take the pool past the slack that it tolerates.
std::size_t excess(const Footprint& footprint, std::size_t growth);
/// Whether a window that lacks `missing` bytes should rather take pages that cost more to use.
inline bool is_worth_scraping(const Footprint& footprint, std::size_t missing) {
  return !footprint.are_blocks_growing &&
         excess(footprint, missing) > footprint.bytes / kScrapeShare;
}
/// For a pool that has room to grow.
bool is_worth_stitching(const Footprint& footprint, const Stitch& stitch);
constexpr bool is_worth_extending(std::size_t mapped, std::size_t size) {
  return mapped >= size / 2;
}

/// The addresses to reserve for a window, in a process whose pools hold `addresses_in_use`.
std::size_t window_addresses(const Footprint& footprint, std::size_t size,
                             std::size_t addresses_in_use);
/// The windows that may stay when one of `size` bytes is added.
WindowUsage windows_to_keep(std::size_t reserved, std::size_t size);
/// Whether pending work has kept so many open that the pool should grow rather than add one.
bool has_too_many_windows(WindowUsage windows, std::size_t reserved);

// Moving.

/// How much of `growth` should come from idle pages, on a device that maps a page only once.
std::size_t bytes_to_move(const Footprint& footprint, std::size_t growth, bool has_near_fit);
/// The least hole that nearly fits a request.
constexpr std::size_t near_fit(std::size_t size) { return size - (size / kNearFitShare); }

/// What `release_after` leaves a heap whose blocks have lately taken up to `peak_bytes`.
std::size_t bytes_to_keep(std::size_t peak_bytes);

}  // namespace streampool::engine::policy
