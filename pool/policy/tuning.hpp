// Every tuned number of placement, growth and waiting, with its reason. A `Share` is a divisor.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "pool/base/units.hpp"

namespace streampool::engine::policy {

// Small blocks.

/// Up to here blocks are slots of slabs. Rounding larger ones to a bucket would waste too much.
inline constexpr std::size_t kMaxSmallSize = 32 * kKiB;
/// So many buckets for each doubling round a size up by an eighth at most.
inline constexpr std::size_t kBucketsPerDoubling = 8;
/// A slab is made larger until its unused end is at most this share of it.
inline constexpr std::size_t kSlabWasteShare = 16;
/// A queue keeps about this much of each bucket, since other queues cannot reach it.
inline constexpr std::size_t kCachedBytesPerBucket = 256 * kKiB;
inline constexpr std::size_t kMinCachedPerBucket = 8;
inline constexpr std::size_t kMaxCachedPerBucket = 128;
/// A queue takes about this much of a bucket at a time, to spread the cost of the pool's lock.
inline constexpr std::size_t kBatchBytes = 32 * kKiB;
inline constexpr std::size_t kMaxBatch = 32;
/// A quick search skips so many slabs that await other queues, which keeps its time constant.
inline constexpr std::size_t kMaxSlabsSkipped = 32;

// Large blocks.

/// A queue keeps so many. They are searched one by one, and with a spare fill a cache line.
inline constexpr std::size_t kMaxCachedLarge = 7;
/// A best fit compares so many ranges of a size bin, which keeps its time constant.
inline constexpr int kRangesScannedPerBin = 8;
/// So many of a queue's frees are logged, to narrow fences that merging has widened.
inline constexpr std::size_t kFreeLogLength = 128;

// Zones. The side zones are small, since large blocks cannot use them.

/// Up to here blocks stay out of the main zone, where each would split a hole and pin a page.
inline constexpr std::size_t kMaxMediumSize = 256 * kKiB;
inline constexpr std::size_t kMediumZoneShare = 128;
inline constexpr std::size_t kSlabZoneCapacity = 16 * kMiB;
/// With less headroom, a page that only some sizes can use may be the one that a request lacks.
inline constexpr std::size_t kMinHeadroomForSideZones = 128 * kMiB;

// Pages. Mapping costs by the page whatever its size, and each hole wastes about one page.

inline constexpr std::size_t kMaxPage = 32 * kMiB;
/// A page is at most this share of its heap, and smaller where there are many holes.
inline constexpr std::size_t kPageShare = 256;
inline constexpr std::size_t kPagesPerHole = 7;
/// The same where time counts for more than memory.
inline constexpr std::size_t kHastyPageShare = 32;
/// Once holes too small to stitch exceed this share of the heap, pages get kFinerPages times finer.
inline constexpr std::size_t kWasteShare = 64;
inline constexpr std::size_t kFinerPages = 4;
/// A segment is this share of its heap. Segments never merge, so several blocks should share one.
inline constexpr std::size_t kSegmentShare = 16;
/// No page or segment takes more of the headroom, unless the request needs it.
inline constexpr std::size_t kHeadroomShare = 4;
/// A pool is near its limit when its headroom is under this share of what it has reserved.
inline constexpr std::size_t kNearLimitShare = 8;
/// Asking the driver for its free memory costs about as much as mapping a page.
inline constexpr std::size_t kGrowthBetweenQueries = 512 * kMiB;

// Addresses.

/// A sixteenth of what x86-64 gives a process, and enough for fifty pools on an 80 GiB card.
inline constexpr std::size_t kAmpleAddresses = 8192 * kGiB;
/// Past that, a new region is so many times its heap, so that a heap needs few of them.
inline constexpr std::size_t kRegionGrowth = 8;
/// Kept windows cost page tables and search time, so their count and their addresses are bounded.
inline constexpr std::size_t kMaxWindows = 4096;
inline constexpr std::size_t kWindowBytesPerReservedByte = 16;

// Memory that awaits other queues.

/// An event costs as much as tens of frees, so a queue records one only after so many bytes.
inline constexpr std::int64_t kBytesBetweenEvents = 32 * kMiB;
/// A timeline keeps so many unfinished events. Past that, a later one stands in for an earlier.
inline constexpr std::size_t kMaxEvents = 32;
/// Busy queues need some backlog to overlap. A pool tolerates this, or so many eighths of its peak.
inline constexpr std::size_t kMinToleratedBacklog = 512 * kMiB;
inline constexpr std::size_t kToleratedBacklogEighths = 5;
/// A request under this share of that adds little, so it tolerates half as much again.
inline constexpr std::size_t kMinorRequestShare = 128;
/// A backlog over this share of the pool, and most of its free memory, reshapes holes at each miss.
inline constexpr std::size_t kChurnShare = 8;
/// While memory has returned this recently, the host polls for so many times what growing takes.
inline constexpr std::chrono::nanoseconds kPauseCredit = std::chrono::milliseconds(10);
inline constexpr int kPauseExtension = 16;

// Polling.

/// Each large cut earns a credit, and polling other queues spends them. That bounds the driver
/// calls for each cut where many threads take turns.
inline constexpr std::int64_t kMaxPollCredit = 1024;
inline constexpr std::int64_t kCreditPerPoll = 8;
inline constexpr std::int64_t kCachesScannedPerCredit = 16;
/// Queues count as keeping up once so many polls in a row have found all their work finished.
inline constexpr int kPollsToKeepUp = 16;
/// Even on an idle device an event takes a moment, so one that asks whether it is idle gets this.
inline constexpr std::chrono::nanoseconds kIdleProbeTime = std::chrono::microseconds(300);
/// The host sleeps as long as it has waited so far, within these bounds. A system sleeps no less.
inline constexpr std::chrono::nanoseconds kShortestPause = std::chrono::microseconds(20);
inline constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(2);

// Many queues.

/// Past this count a pool gives up a little footprint, so that neither a call's time nor the
/// bookkeeping follows the number of queues.
inline constexpr std::size_t kManyQueues = 64;
inline constexpr std::size_t kFreeLogLengthAmongMany = 8;
/// It then searches all queues only once for each such share of its size that it hands out.
inline constexpr std::size_t kSearchIntervalShare = 128;
/// Nothing tells of a raw stream's end, so at this count, and at each doubling, idle ones go.
inline constexpr std::size_t kMinRawBeforeSweep = 256;
/// So many timelines that frameworks have left are worth an event for the whole device.
inline constexpr std::size_t kMaxWithdrawnFrameworks = 32;

// Running out, and giving back.

/// Room made under one bound can bring up the next, and other threads move memory meanwhile.
inline constexpr int kMinRoundsBeforeFailing = 4;
/// The driver tells of a graph's end up to this long after the program has destroyed it.
inline constexpr std::chrono::nanoseconds kLongestGraphNotice = std::chrono::milliseconds(100);
/// `release_after` is measured in so many ticks, so memory goes back at most a tick late.
inline constexpr std::size_t kReleaseTicks = 4;
/// It keeps this share over the peak for holes, or steady work would lose pages and map them again.
inline constexpr std::size_t kReleaseSpareShare = 16;

}  // namespace streampool::engine::policy
