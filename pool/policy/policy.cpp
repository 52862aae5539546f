#include "pool/policy/policy.hpp"

#include <algorithm>

#include "pool/policy/settings.hpp"

namespace streampool::engine::policy {

bool is_near_limit(std::size_t reserved, std::size_t headroom, std::size_t next_growth) {
  return headroom < std::max(reserved / kNearLimitShare, next_growth);
}

// A hole takes the newest fence of its parts, so one free with no event keeps other queues from
// waiting for any of it. Where they may have to wait, every free therefore gets an event.
std::int64_t event_interval(const PoolLoad& load) {
  const std::size_t bound = load.max_pending.value_or(kUnlimited);
  // Then even a queue's first allocation may have to wait.
  const bool counts_newcomers = load.is_near_limit || bound == 0;
  const std::size_t queues =
      std::max(load.queue_count, counts_newcomers ? load.device_queue_count : 0);
  if (queues <= 1) return kNoEvents;
  return load.is_near_limit || bound != kUnlimited ? kEventAtEveryFree : kBytesBetweenEvents;
}

// Not where the program has sized or bounded the pool, or where it would grow by more than a page.
bool may_skip_search(const PoolLoad& load, std::size_t size, std::size_t initial_size) {
  return has_many_queues(load.queue_count) && size <= kMinPage && !load.is_near_limit &&
         load.max_pending.value_or(kUnlimited) == kUnlimited &&
         initial_size <= load.reserved_bytes / 2;
}

// None in a pool so small that one step of growth would exceed the interval.
std::size_t search_interval(const PoolLoad& load, std::size_t min_growth) {
  const std::size_t interval = load.reserved_bytes / kSearchIntervalShare;
  return interval >= std::max(min_growth, kMinPage) ? interval : 0;
}

bool is_excessive(const PoolLoad& load, const Backlog& backlog, std::size_t size) {
  return backlog.bytes > load.max_pending.value_or(tolerated_backlog(backlog.peak_in_use, size));
}

std::size_t tolerated_backlog(std::size_t peak_in_use, std::size_t size) {
  const std::size_t bytes =
      std::max(kMinToleratedBacklog, peak_in_use / 8 * kToleratedBacklogEighths);
  return size < bytes / kMinorRequestShare ? bytes / 2 * 3 : bytes;
}

bool is_worth_device_event(const Backlog& backlog, std::size_t size) {
  return backlog.bytes >= std::min(size, kMinPage);
}

// A framework's own allocator would wait on the host, and not hold up a stream.
bool may_wait_when_full(const PoolLoad& load, bool is_framework) {
  return load.max_pending ? *load.max_pending != kUnlimited : !is_framework;
}

// Where the free pages differ from one miss to the next, a window would seldom serve twice, and
// mapping it would keep the host from feeding the queues.
GrowthGoal growth_goal(const PoolLoad& load, const Backlog& backlog) {
  const bool is_churning =
      backlog.bytes > std::max(load.reserved_bytes / kChurnShare, backlog.free_bytes / 2);
  return is_churning && !load.is_near_limit ? GrowthGoal::kLeastTime : GrowthGoal::kLeastMemory;
}

std::size_t page_size(const HeapLoad& heap, bool is_hasty, std::size_t min_growth) {
  const std::size_t share =
      is_hasty ? kHastyPageShare : std::max(kPageShare, kPagesPerHole * heap.hole_count);
  // Not finer where much is stitched, since each window maps every one of its pages again.
  const bool is_finer =
      heap.wasted_bytes > heap.bytes / kWasteShare && heap.window_bytes < heap.bytes / 2;
  const std::size_t page = std::min(heap.bytes / share, kMaxPage) / (is_finer ? kFinerPages : 1);
  return std::min(std::max(page, min_growth), kMaxPage);
}

std::size_t segment_size(std::size_t heap_bytes, std::size_t min_growth) {
  return std::max(heap_bytes / kSegmentShare, min_growth);
}

// Twice what a zone can hold leaves room at the top, whatever gaps a trim has left below.
std::size_t region_size(Zone zone, std::size_t device_bytes, std::size_t heap_bytes,
                        std::size_t addresses_in_use) {
  const std::size_t ample =
      2 * (zone == Zone::kMain ? device_bytes : side_zone_capacity(zone, device_bytes));
  if (addresses_in_use + ample <= kAmpleAddresses) return ample;
  return std::min(ample, kRegionGrowth * std::max(heap_bytes, kMinPage));
}

// Blocks of up to half a page share one, if there is room.
std::size_t graph_chunk_size(std::size_t size, std::size_t headroom) {
  return size <= kMinPage / 2 && headroom >= kMinPage ? kMinPage : size;
}

WindowUsage windows_to_keep(std::size_t reserved, std::size_t size) {
  return {kMaxWindows - 1, less_or_zero(kWindowBytesPerReservedByte * reserved, size)};
}

bool has_too_many_windows(WindowUsage windows, std::size_t reserved) {
  return windows.exceeds({(2 * kMaxWindows) - 1, 2 * kWindowBytesPerReservedByte * reserved});
}

std::size_t bytes_to_keep(std::size_t peak_bytes) {
  return round_up(peak_bytes + (peak_bytes / kReleaseSpareShare), kMinPage);
}

}  // namespace streampool::engine::policy
