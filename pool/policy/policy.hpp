// The engine's decisions, as pure functions of a pool's load. tuning.hpp has their numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "pool/policy/request.hpp"
#include "pool/policy/tuning.hpp"

namespace streampool::engine::policy {

struct PoolLoad {
  std::size_t reserved_bytes = 0;
  /// Those that have used the pool, and those that its device knows.
  std::size_t queue_count = 0;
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

/// A heap, with the growth that is being planned.
struct HeapLoad {
  std::size_t bytes = 0;
  std::size_t hole_count = 0;
  /// Free, but in parts of pages, which no window can use.
  std::size_t wasted_bytes = 0;
  std::size_t window_bytes = 0;
};

enum class GrowthGoal : std::uint8_t {
  kLeastMemory,  ///< Stitch the free pages, and add only what they lack.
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
/// The largest page to add. The pool is to grow by at least `min_growth`.
std::size_t page_size(const HeapLoad& heap, bool is_hasty, std::size_t min_growth);
std::size_t segment_size(std::size_t heap_bytes, std::size_t min_growth);
/// The addresses to reserve for a heap, in a process whose pools hold `addresses_in_use`.
std::size_t region_size(Zone zone, std::size_t device_bytes, std::size_t heap_bytes,
                        std::size_t addresses_in_use);
/// The most that a side zone may hold, beside a main zone of `main_bytes`.
constexpr std::size_t side_zone_capacity(Zone zone, std::size_t main_bytes) {
  return zone == Zone::kSlabs ? kSlabZoneCapacity
                              : std::max(kMinPage, main_bytes / kMediumZoneShare);
}
/// What a graph's heap takes from its pool for a block of `size` bytes.
std::size_t graph_chunk_size(std::size_t size, std::size_t headroom);

/// The windows that may stay when one of `size` bytes is added.
WindowUsage windows_to_keep(std::size_t reserved, std::size_t size);
/// Whether pending work has kept so many open that the pool should grow rather than add one.
bool has_too_many_windows(WindowUsage windows, std::size_t reserved);

/// What `release_after` leaves a heap whose blocks have lately taken up to `peak_bytes`.
std::size_t bytes_to_keep(std::size_t peak_bytes);

}  // namespace streampool::engine::policy
