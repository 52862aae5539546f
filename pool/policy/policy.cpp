#include "pool/policy/policy.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace streampool::engine::policy {
namespace {

/// How much more time counts against memory than it does in a pool with no debt to speak of.
double thrift(const Footprint& footprint) {
  const std::size_t allowed = kAllowedDebt + (footprint.bytes / kBytesPerAllowedDebt);
  if (footprint.debt <= allowed) return 1;
  const double doublings = static_cast<double>(footprint.debt - allowed) / kDebtToDouble;
  return kThriftInDebt * std::exp2(std::min(doublings, kMaxDoublings));
}

/// Below its former size a pool is likely to need all that it takes.
bool is_regrowing(const Growth& growth, const Footprint& footprint) {
  return footprint.bytes < growth.former_bytes;
}

bool is_hasty(const Growth& growth, const Footprint& footprint) {
  return growth.is_hasty || is_regrowing(growth, footprint);
}

bool is_pending_bounded(const PoolLoad& load) {
  return load.max_pending.value_or(kUnlimited) != kUnlimited;
}

}  // namespace

bool is_near_limit(std::size_t reserved, std::size_t headroom, std::size_t next_growth) {
  return headroom < std::max(reserved / kNearLimitShare, next_growth);
}

// A hole takes the newest fence of its parts, so one free with no event keeps other queues from
// waiting for any of it. Where they may have to wait, every free therefore gets an event.
std::int64_t event_interval(const PoolLoad& load) {
  // Then even a queue's first allocation may have to wait.
  const bool counts_newcomers = load.is_near_limit || load.max_pending == 0U;
  const std::size_t queues =
      std::max(load.queue_count, counts_newcomers ? load.device_queue_count : 0);
  if (queues <= 1) return kNoEvents;
  return load.is_near_limit || is_pending_bounded(load) ? kEventAtEveryFree : kBytesBetweenEvents;
}

// A `max_pending` could make a queue wait for memory while theirs lies idle.
bool may_spare_side_blocks(const PoolLoad& load, std::size_t side_bytes) {
  const std::size_t most_cached = load.active_queue_count * kMaxCachedLarge * kMaxSubpageSize;
  return !is_pending_bounded(load) &&
         std::min(side_bytes, most_cached) <= load.reserved_bytes / kSparedShare;
}

// Not where the program has sized or bounded the pool, or where it would grow by more than a page.
bool may_skip_search(const PoolLoad& load, std::size_t size, std::size_t initial_size) {
  return has_many_queues(load.active_queue_count) && size <= kMinPage && !load.is_near_limit &&
         !is_pending_bounded(load) && initial_size <= load.reserved_bytes / 2;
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

std::size_t page_size(const Growth& growth, const Footprint& footprint) {
  const std::size_t bytes = growth.heap_bytes + growth.needed;
  // A page cannot be made finer once the room has run out.
  const std::size_t fitting = (footprint.bytes + footprint.headroom) / kRoomPageShare;
  if (is_side_zone(growth.zone)) {
    return std::max(std::min({bytes / kSidePageShare, fitting, kMaxSidePage,
                              kBlocksPerSidePage * growth.request}),
                    kMinPage);
  }
  const std::size_t page =
      is_hasty(growth, footprint)
          ? std::max(bytes, growth.former_bytes) / kHastyPageShare
          : std::max(bytes / kPageShare, std::min(growth.request / 2, kLargeBlockPage));
  const std::size_t largest = is_regrowing(growth, footprint)
                                  ? kMaxPage
                                  : std::clamp(growth.request / 2, kMaxSharedPage, kMaxPage);
  return std::min(std::max(std::min(page, fitting), growth.min_growth), largest);
}

// As a rule a block of the main zone gets pages that end where it does, so that its neighbours hold
// none of them.
std::size_t growth_step(const Growth& growth, const Footprint& footprint) {
  const std::size_t bytes = growth.heap_bytes + growth.needed;
  std::size_t step = page_size(growth, footprint);
  if (is_side_zone(growth.zone)) return round_down(step, kMinPage);
  if (growth.zone == Zone::kMedium && !growth.is_hasty) {
    step =
        std::min({step, kMaxMediumPage, std::max(bytes, growth.former_bytes) / kMediumStepShare});
  } else if (!is_hasty(growth, footprint)) {
    // Each block like this one is taken to have had an equal part in the creep.
    const std::size_t creep = growth.creep_bytes / std::max<std::size_t>(bytes / growth.request, 1);
    step = std::min({step, growth.request / kStepRequestShare,
                     std::max(bytes / kStepShare, creep / kStepCreepShare)});
  }
  if (is_regrowing(growth, footprint)) step = std::min(step, growth.former_bytes - footprint.bytes);
  step = std::min(step, footprint.headroom / kHeadroomShare);
  return round_down(std::max(step, std::min(growth.min_growth, footprint.headroom)), kMinPage);
}

std::size_t next_page_size(std::size_t bytes, std::size_t largest, std::size_t granule) {
  largest = std::max(round_down(largest, granule), granule);
  const std::size_t count = (bytes + largest - 1) / largest;
  return round_up(bytes / count, granule);
}

// A pinned segment takes long to make, so one that replaces others has room for larger blocks.
std::size_t segment_size(const Growth& growth, const Footprint& footprint, bool is_replacement) {
  std::size_t least = std::min(growth.min_growth, round_down(footprint.headroom, kMinPage));
  // Almost half of the least segment could be left over.
  if (is_side_zone(growth.zone) && growth.request > kMinPage / 2) {
    least = kBlocksPerSideSegment * growth.request;
  }
  return std::max({growth.heap_bytes / kSegmentShare, least,
                   is_replacement ? std::bit_ceil(growth.request) : 0});
}

// Twice the device leaves room at the top, whatever gaps a trim has left below.
std::size_t region_size(Zone zone, std::size_t device_bytes, std::size_t heap_bytes,
                        std::size_t addresses_in_use) {
  const std::size_t ample = zone == Zone::kMain ? 2 * device_bytes : device_bytes / kRegionShare;
  if (addresses_in_use + ample <= kAmpleAddresses) return ample;
  return std::min(ample, kRegionGrowth * std::max(heap_bytes, kMinPage));
}

// A program that asks for large steps wants few driver calls, and not such a step for each zone.
Spill spill(std::size_t headroom, bool can_map, std::size_t min_growth) {
  if (min_growth > kMinPage) return Spill::always();
  if (may_side_zones_grow(headroom)) return {};
  return can_map ? Spill{.below_free_bytes = kMinHeadroomForSideZones} : Spill::always();
}

bool should_move_pages(const Footprint& footprint, std::size_t main_free_bytes) {
  return main_free_bytes >= kMinHeadroomForSideZones &&
         (!may_side_zones_grow(footprint.headroom) ||
          excess(footprint, 0) > footprint.peak_bytes / kMoveShare);
}

std::size_t excess(const Footprint& footprint, std::size_t growth) {
  const double slack = static_cast<double>(footprint.peak_bytes) * thrift(footprint) / kSlackShare;
  return less_or_zero(footprint.bytes + growth,
                      footprint.peak_bytes + std::max(static_cast<std::size_t>(slack), kMinSlack));
}

bool is_worth_stitching(const Footprint& footprint, const Stitch& stitch) {
  if (stitch.missing >= stitch.growth) return false;
  if (stitch.is_extension) return true;
  const std::size_t saved = excess(footprint, stitch.growth) - excess(footprint, stitch.missing);
  return static_cast<double>(saved) >
         static_cast<double>(stitch.page_count * kLeastSavingPerPage) * thrift(footprint);
}

std::size_t graph_chunk_size(std::size_t size, std::size_t headroom) {
  return size <= kSharedGraphChunk / 2 && headroom >= kMinPage ? kSharedGraphChunk : size;
}

std::size_t window_addresses(const Footprint& footprint, std::size_t size,
                             std::size_t addresses_in_use) {
  const bool is_ample = footprint.are_blocks_growing && addresses_in_use <= kAmpleAddresses;
  return std::min((is_ample ? kGrowingWindowGrowth : kWindowGrowth) * size,
                  footprint.bytes + footprint.headroom);
}

WindowUsage windows_to_keep(std::size_t reserved, std::size_t size) {
  return {kMaxWindows - 1, less_or_zero(kWindowBytesPerReservedByte * reserved, size)};
}

bool has_too_many_windows(WindowUsage windows, std::size_t reserved) {
  return windows.exceeds({(2 * kMaxWindows) - 1, 2 * kWindowBytesPerReservedByte * reserved});
}

// The slack rises smoothly, so that work that repeats stops near the least size at which it fits.
std::size_t bytes_to_move(const Footprint& footprint, std::size_t growth, bool has_near_fit) {
  if (!has_room_to_grow(footprint, growth)) return growth;
  const std::size_t peak = footprint.peak_bytes;
  const std::size_t over_peak = less_or_zero(footprint.bytes + growth, peak);
  if (has_near_fit && over_peak < peak / kNearFitSlackShare) return 0;
  const double doublings = static_cast<double>(footprint.debt) / kDebtToDoubleMoveSlack;
  const auto slack = static_cast<std::size_t>(static_cast<double>(peak) / kMoveSlackShare *
                                              std::exp2(std::min(doublings, kMaxDoublings)));
  return std::min(growth, less_or_zero(over_peak, std::max(slack, kMinSlack)));
}

std::size_t bytes_to_keep(std::size_t peak_bytes) {
  return round_up(peak_bytes + (peak_bytes / kReleaseSpareShare), kMinPage);
}

}  // namespace streampool::engine::policy
