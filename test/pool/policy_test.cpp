// The engine's decisions, with no pool around them.
#include "pool/policy/policy.hpp"

#include <gtest/gtest.h>

#include <chrono>

#include "pool/policy/pacing.hpp"
#include "pool/policy/settings.hpp"

namespace streampool::engine::policy {
namespace {

using namespace std::chrono_literals;

TEST(Policy, APoolIsNearItsLimitWithLittleHeadroomOrTooLittleForItsNextGrowth) {
  EXPECT_FALSE(is_near_limit(8 * kGiB, kGiB, 0));
  EXPECT_TRUE(is_near_limit(8 * kGiB, kGiB - 1, 0));
  EXPECT_TRUE(is_near_limit(0, kGiB, 2 * kGiB));
}

TEST(Policy, ALoneQueueRecordsNoEvents) {
  EXPECT_EQ(event_interval({.queue_count = 1, .device_queue_count = 5}), kNoEvents);
  EXPECT_EQ(event_interval({.queue_count = 1, .device_queue_count = 1, .is_near_limit = true}),
            kNoEvents);
}

TEST(Policy, EveryFreeGetsAnEventWhereQueuesMayHaveToWait) {
  EXPECT_EQ(event_interval({.queue_count = 2}), kBytesBetweenEvents);
  EXPECT_EQ(event_interval({.queue_count = 2, .max_pending = kUnlimited}), kBytesBetweenEvents);
  EXPECT_EQ(event_interval({.queue_count = 2, .max_pending = kGiB}), kEventAtEveryFree);
  EXPECT_EQ(event_interval({.queue_count = 2, .is_near_limit = true}), kEventAtEveryFree);
}

TEST(Policy, QueuesThatHaveNotComeYetCountWhereTheirFirstBlockMayNeedAWait) {
  PoolLoad load{.queue_count = 1, .device_queue_count = 2, .max_pending = kGiB};
  EXPECT_EQ(event_interval(load), kNoEvents);
  load.max_pending = 0;
  EXPECT_EQ(event_interval(load), kEventAtEveryFree);
}

TEST(Policy, OnlyARoomyUnboundedPoolWithManyQueuesSkipsASearch) {
  const PoolLoad many{.reserved_bytes = kGiB, .queue_count = kManyQueues + 1};
  const auto with = [&](auto change) {
    PoolLoad load = many;
    change(load);
    return may_skip_search(load, kMinPage, 0);
  };
  EXPECT_TRUE(may_skip_search(many, kMinPage, 0));
  EXPECT_FALSE(may_skip_search(many, kMinPage + 1, 0));
  EXPECT_FALSE(may_skip_search(many, kMinPage, /*initial_size=*/kGiB));
  EXPECT_FALSE(with([](PoolLoad& load) { --load.queue_count; }));
  EXPECT_FALSE(with([](PoolLoad& load) { load.is_near_limit = true; }));
  EXPECT_FALSE(with([](PoolLoad& load) { load.max_pending = kGiB; }));
}

TEST(Policy, SearchesAreNeverCloserThanOneStepOfGrowth) {
  EXPECT_EQ(search_interval({.reserved_bytes = kGiB}, kMinPage), 8 * kMiB);
  EXPECT_EQ(search_interval({.reserved_bytes = kGiB}, 16 * kMiB), 0U);
  EXPECT_EQ(search_interval({.reserved_bytes = 128 * kMiB}, 0), 0U);
}

TEST(Policy, TheToleratedBacklogFollowsThePeakAndSparesMinorRequests) {
  EXPECT_EQ(tolerated_backlog(0, kGiB), 512 * kMiB);
  EXPECT_EQ(tolerated_backlog(8 * kGiB, kGiB), 5 * kGiB);
  EXPECT_EQ(tolerated_backlog(0, kMiB), 768 * kMiB);
}

TEST(Policy, MaxPendingReplacesTheToleratedBacklog) {
  EXPECT_FALSE(is_excessive({}, {.bytes = 512 * kMiB}, kGiB));
  EXPECT_TRUE(is_excessive({}, {.bytes = (512 * kMiB) + 1}, kGiB));
  EXPECT_TRUE(is_excessive({.max_pending = 0}, {.bytes = 1}, kGiB));
  EXPECT_FALSE(is_excessive({.max_pending = kUnlimited}, {.bytes = 80 * kGiB}, kGiB));
}

TEST(Policy, ADeviceEventNeedsABacklogOfTheRequestOrOfAPage) {
  EXPECT_TRUE(is_worth_device_event({.bytes = kMiB}, kMiB));
  EXPECT_FALSE(is_worth_device_event({.bytes = kMiB}, kGiB));
  EXPECT_TRUE(is_worth_device_event({.bytes = kMinPage}, kGiB));
}

TEST(Policy, AFullPoolMakesAFrameworksQueueWaitOnlyIfAskedTo) {
  EXPECT_TRUE(may_wait_when_full({}, /*is_framework=*/false));
  EXPECT_FALSE(may_wait_when_full({}, /*is_framework=*/true));
  EXPECT_TRUE(may_wait_when_full({.max_pending = kGiB}, /*is_framework=*/true));
  EXPECT_FALSE(may_wait_when_full({.max_pending = kUnlimited}, /*is_framework=*/false));
}

TEST(Policy, APoolStitchesUnlessMostOfItsFreeMemoryIsPendingAndThereIsRoom) {
  const PoolLoad load{.reserved_bytes = 8 * kGiB};
  const Backlog churning{.bytes = 2 * kGiB, .free_bytes = 3 * kGiB};
  EXPECT_EQ(growth_goal(load, churning), GrowthGoal::kLeastTime);
  EXPECT_EQ(growth_goal(load, {.bytes = 2 * kGiB, .free_bytes = 4 * kGiB}),
            GrowthGoal::kLeastMemory);
  EXPECT_EQ(growth_goal(load, {.bytes = kGiB, .free_bytes = kGiB}), GrowthGoal::kLeastMemory);
  EXPECT_EQ(growth_goal({.reserved_bytes = 8 * kGiB, .is_near_limit = true}, churning),
            GrowthGoal::kLeastMemory);
}

TEST(Policy, PagesGrowWithTheHeapAndShrinkWithItsHoles) {
  EXPECT_EQ(page_size({.bytes = 4 * kGiB}, false, kMinPage), 16 * kMiB);
  EXPECT_EQ(page_size({.bytes = 80 * kGiB}, false, kMinPage), kMaxPage);
  EXPECT_EQ(page_size({.bytes = 7 * kGiB, .hole_count = 256}, false, kMinPage), 4 * kMiB);
  EXPECT_EQ(page_size({.bytes = kGiB, .hole_count = 256}, /*is_hasty=*/true, kMinPage), kMaxPage);
  EXPECT_EQ(page_size({.bytes = kMiB}, false, 8 * kMiB), 8 * kMiB);
  EXPECT_EQ(page_size({.bytes = kMiB}, false, kGiB), kMaxPage);
}

TEST(Policy, WasteMakesPagesFinerUnlessMuchIsStitched) {
  HeapLoad heap{.bytes = 4 * kGiB, .wasted_bytes = 128 * kMiB};
  EXPECT_EQ(page_size(heap, false, kMinPage), 4 * kMiB);
  heap.window_bytes = 2 * kGiB;
  EXPECT_EQ(page_size(heap, false, kMinPage), 16 * kMiB);
}

TEST(Policy, RegionsAreAmpleUntilTheProcessRunsShortOfAddresses) {
  EXPECT_EQ(region_size(Zone::kMain, 80 * kGiB, kGiB, 0), 160 * kGiB);
  EXPECT_EQ(region_size(Zone::kMain, 80 * kGiB, kGiB, kAmpleAddresses), 8 * kGiB);
  EXPECT_EQ(region_size(Zone::kSlabs, 80 * kGiB, 0, 0), 2 * kSlabZoneCapacity);
}

TEST(Policy, SegmentsAndTheMediumZoneFollowTheHeap) {
  EXPECT_EQ(segment_size(kGiB, kMinPage), 64 * kMiB);
  EXPECT_EQ(segment_size(0, kMinPage), kMinPage);
  EXPECT_EQ(side_zone_capacity(Zone::kMedium, 0), kMinPage);
  EXPECT_EQ(side_zone_capacity(Zone::kMedium, kGiB), 8 * kMiB);
}

TEST(Policy, AGraphsSmallBlocksShareAPageIfThereIsRoom) {
  EXPECT_EQ(graph_chunk_size(kMiB, kGiB), kMinPage);
  EXPECT_EQ(graph_chunk_size(kMiB, kMiB), kMiB);
  EXPECT_EQ(graph_chunk_size(kMiB + 256, kGiB), kMiB + 256);
}

TEST(Policy, WindowsMayPassTheirBoundsTwiceOverBeforeThePoolGrowsInstead) {
  const WindowUsage kept = windows_to_keep(kGiB, kGiB);
  EXPECT_EQ(kept.bytes, 15 * kGiB);
  EXPECT_TRUE((WindowUsage{kMaxWindows, 0}.exceeds(kept)));
  EXPECT_FALSE(has_too_many_windows({kMaxWindows, 32 * kGiB}, kGiB));
  EXPECT_TRUE(has_too_many_windows({2 * kMaxWindows, 0}, kGiB));
  EXPECT_TRUE(has_too_many_windows({1, 33 * kGiB}, kGiB));
}

TEST(Policy, ReleaseKeepsASpareOverThePeakInWholePages) {
  EXPECT_EQ(bytes_to_keep(0), 0U);
  EXPECT_EQ(bytes_to_keep(1), kMinPage);
  EXPECT_EQ(bytes_to_keep(kGiB), kGiB + (64 * kMiB));
}

TEST(AGrowthPause, LastsAsLongAsTheQuickestGrowthAndLongerWhileMemoryReturns) {
  GrowthPause pause;
  pause.note_growth(4 * kMinPage, 200us);
  pause.note_growth(kMinPage, 1s);
  EXPECT_EQ(pause.limit(2 * kMinPage), 100us);
  pause.note_poll(20us, /*has_memory_returned=*/true);
  EXPECT_EQ(pause.limit(2 * kMinPage), kPauseExtension * 100us);
  pause.note_poll(kPauseCredit, /*has_memory_returned=*/false);
  EXPECT_EQ(pause.limit(2 * kMinPage), 100us);
}

TEST(APollBudget, AllowsAPollForEveryFewCutsOnceItsCreditIsSpent) {
  constexpr int kCuts = 80'000;
  PollBudget budget;
  std::int64_t polls = 0;
  for (int cut = 0; cut < kCuts; ++cut) {
    if (!budget.note_cut(2)) continue;
    budget.note_polls(1, /*have_all_finished=*/true, 2);
    ++polls;
  }
  EXPECT_GE(polls, kCuts / kCreditPerPoll);
  EXPECT_LE(polls, (kCuts + kMaxPollCredit) / kCreditPerPoll + 1);
}

TEST(APollBudget, TrustsLaggingQueuesAgainOnlyAfterManyPollsThatFindThemDone) {
  PollBudget budget;
  EXPECT_TRUE(budget.do_queues_keep_up());
  budget.note_polls(1, /*have_all_finished=*/false, 2);
  for (int poll = 0; poll < kPollsToKeepUp; ++poll) {
    budget.note_polls(0, /*have_all_finished=*/true, 2);
    EXPECT_FALSE(budget.do_queues_keep_up());
    budget.note_polls(1, /*have_all_finished=*/true, 2);
  }
  EXPECT_TRUE(budget.do_queues_keep_up());
}

}  // namespace
}  // namespace streampool::engine::policy
