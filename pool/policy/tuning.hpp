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
/// Caches keep blocks from a miss only if those can come to no more than this share of the pool.
inline constexpr std::size_t kSparedShare = 128;
/// A best fit compares so many ranges of a size bin, which keeps its time constant.
inline constexpr int kRangesScannedPerBin = 8;
/// So many of a queue's frees are logged, to narrow fences that merging has widened.
inline constexpr std::size_t kFreeLogLength = 128;

/// A miss looks at so many of the largest holes, or of the slabs or blocks that await other queues.
/// That bounds its time. Only one that would otherwise fail looks at all of them.
inline constexpr std::size_t kRangesSearched = 256;
/// It overlooks a place whose every range is under this share of it.
inline constexpr std::size_t kLeastPartShare = 16;

// Zones.

/// Up to here a block is smaller than any page, and so is kept out of large ones.
inline constexpr std::size_t kMaxSubpageSize = kMinPage - (2 * kMinAlignment);
/// Up to here blocks share the pages by which they grow a pool, away from larger blocks.
inline constexpr std::size_t kMaxMediumSize = 10 * kMiB;
/// With less headroom, a page that only some sizes can use may be the one that a request lacks. A
/// side zone then grows only by taking pages from a main heap that has so much free.
inline constexpr std::size_t kMinHeadroomForSideZones = 128 * kMiB;
/// With more, it takes such pages once the pool is past its slack by this share of its peak.
inline constexpr std::size_t kMoveShare = 32;
/// If that finds no idle page, the main heap serves so many bytes before the next try.
inline constexpr std::size_t kSpillBetweenMoves = 32 * kMiB;
/// Sparse slabs are dissolved once so much has come free in slabs, and this share of them all.
inline constexpr std::size_t kMinBytesToDissolve = 4 * kMiB;
inline constexpr std::size_t kDissolveShare = 8;
/// A graph's smaller blocks share chunks of this size, which its pool keeps out of large pages.
inline constexpr std::size_t kSharedGraphChunk = kMinPage / 2;

// Pages. Mapping costs by the page whatever its size, and each hole wastes about one page.

/// Only a block of two such pages or more gets them.
inline constexpr std::size_t kMaxPage = 64 * kMiB;
inline constexpr std::size_t kMaxSharedPage = 32 * kMiB;
/// A page is this share of its heap, but a large block is worth pages of this size in any heap.
inline constexpr std::size_t kPageShare = 64;
inline constexpr std::size_t kLargeBlockPage = 10 * kMiB;
/// The same share where time counts for more than memory.
inline constexpr std::size_t kHastyPageShare = 32;
/// No page is more than this share of all that the pool could have, so that work fits into it.
inline constexpr std::size_t kRoomPageShare = 1024;
/// A page of a side zone is this share of the zone, but never large, nor that beside its block.
inline constexpr std::size_t kSidePageShare = 32;
inline constexpr std::size_t kMaxSidePage = 8 * kMiB;
inline constexpr std::size_t kBlocksPerSidePage = 8;
/// The medium zone grows by this share of the main heap, up to so much.
inline constexpr std::size_t kMediumStepShare = 48;
inline constexpr std::size_t kMaxMediumPage = 20 * kMiB;
/// The main zone grows by at least this share of the heap, or of what such a block has lately crept
/// by. But it adds no more than this share of a request, unless the request needs it.
inline constexpr std::size_t kStepShare = 512;
inline constexpr std::size_t kStepCreepShare = 4;
inline constexpr std::size_t kStepRequestShare = 4;
/// A heap creeps when a request lacks under this share of its size.
inline constexpr std::size_t kCreepShare = 8;
/// Blocks count as growing while windows are extended at least once for so many new ones.
inline constexpr int kExtensionScore = 4;
inline constexpr int kMaxTrendScore = 32;
/// A segment is this share of its heap. Segments never merge, so several blocks should share one.
inline constexpr std::size_t kSegmentShare = 16;
/// A segment goes back only whole. So one of pinned memory, which the system cannot swap, takes no
/// block that is under this share of the one that it was made for, unless that one was small too.
inline constexpr std::size_t kLeastShareOfPinnedSegment = 4;
inline constexpr std::size_t kMaxOpenPinnedSegment = 16 * kMiB;
inline constexpr std::size_t kBlocksPerSideSegment = 4;
/// No page or segment takes more of the headroom, unless the request needs it.
inline constexpr std::size_t kHeadroomShare = 4;
/// A pool is near its limit when its headroom is under this share of what it has reserved.
inline constexpr std::size_t kNearLimitShare = 8;
/// Asking the driver for its free memory costs more than mapping a page. So a pool does that only
/// after growing by so much, and by this share of the last answer.
inline constexpr std::size_t kGrowthBetweenQueries = 512 * kMiB;
inline constexpr std::size_t kQueryShare = 32;

// Stitching. Its debt is counted in pages that were mapped again, each about 31 us on an H100.

/// A pool grows rather than stitches until it holds this share more than its peak, or so much more.
inline constexpr std::size_t kSlackShare = 200;
inline constexpr std::size_t kMinSlack = 16 * kMiB;
/// Past that, a window has to save so much memory for each page that it maps.
inline constexpr std::size_t kLeastSavingPerPage = 128 * kKiB;
/// It takes parts of pages, and then the side zones' small ones, only to save this share of the
/// pool.
inline constexpr std::size_t kScrapeShare = 256;
/// A first pass cannot know which windows will serve again, so some debt is allowed: so much, and a
/// page for each so many bytes of the pool.
inline constexpr std::size_t kAllowedDebt = 1000;
inline constexpr std::size_t kBytesPerAllowedDebt = 64 * kMiB;
/// Past that, the slack and the saving that a window needs are so many times as large, which leaves
/// only the rare, large misses to stitch. They double with each so much more debt.
inline constexpr double kThriftInDebt = 16;
inline constexpr double kDebtToDouble = 600;
inline constexpr double kMaxDoublings = 10;
/// A window has paid for itself once it has served the same size so many more times.
inline constexpr std::size_t kUsesToRepay = 2;
/// So many blocks that are cut with no driver call save as much time as a page costs.
inline constexpr std::size_t kCutsPerPage = 256;

// Moving, where pages cannot be stitched. It runs up the same debt.

/// To unmap a page, destroy it and make another takes about so many times as long as to map it
/// again.
inline constexpr std::size_t kRemappingsPerMove = 3;
/// A pool grows rather than moves pages until it holds this share more than its peak.
inline constexpr std::size_t kMoveSlackShare = 64;
/// No move serves twice, so no debt is free, and that slack doubles with each so much.
inline constexpr double kDebtToDoubleMoveSlack = 150;
/// A hole that lacks under this share of a request tends to fit the next, once a neighbour is
/// freed. Beside one, the slack is at least this share of the peak.
inline constexpr std::size_t kNearFitShare = 16;
inline constexpr std::size_t kNearFitSlackShare = 8;

// Addresses.

/// A sixteenth of what x86-64 gives a process, and enough for thirty pools on an 80 GiB card.
inline constexpr std::size_t kAmpleAddresses = 8192 * kGiB;
/// A region of any zone but the main one is this share of the device.
inline constexpr std::size_t kRegionShare = 4;
/// Past the ample addresses, a new region is so many times its heap, so that a heap needs few.
inline constexpr std::size_t kRegionGrowth = 8;
/// A window can grow in place to so many times its first size, and while blocks are growing, to so
/// many times. Each new window for such a block maps all its pages again.
inline constexpr std::size_t kWindowGrowth = 4;
inline constexpr std::size_t kGrowingWindowGrowth = 32;
/// Kept windows cost page tables and search time, so their count and what they map are bounded.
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
inline constexpr int kPauseExtension = 64;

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
/// A queue stops counting once it has made no call during so many misses for each that counts.
inline constexpr std::size_t kMissesPerActiveQueue = 32;
/// Among many, a pool searches all queues only once for each such share of its size that it hands
/// out.
inline constexpr std::size_t kSearchIntervalShare = 128;
/// Nothing tells of a raw stream's end, so at this count, and at each doubling, idle ones go.
inline constexpr std::size_t kMinRawBeforeSweep = 256;
/// A device's first raw streams keep their timelines for good, which spares each of their calls two
/// atomic instructions. Most programs have no others.
inline constexpr std::size_t kKeptRawTimelines = 64;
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
