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

TEST(Policy, PagesMoveOnlyForGrowthPastASlackThatDebtRaises) {
  Footprint footprint{.bytes = 6400 * kMiB, .peak_bytes = 6400 * kMiB, .headroom = 64 * kGiB};
  EXPECT_EQ(bytes_to_move(footprint, 100 * kMiB, /*has_near_fit=*/false), 0U);
  EXPECT_EQ(bytes_to_move(footprint, 500 * kMiB, /*has_near_fit=*/false), 400 * kMiB);
  EXPECT_EQ(bytes_to_move(footprint, 500 * kMiB, /*has_near_fit=*/true), 0U);
  EXPECT_EQ(bytes_to_move(footprint, 900 * kMiB, /*has_near_fit=*/true), 800 * kMiB);
  footprint.debt = static_cast<std::size_t>(2 * kDebtToDoubleMoveSlack);
  EXPECT_EQ(bytes_to_move(footprint, 500 * kMiB, /*has_near_fit=*/false), 100 * kMiB);
}

TEST(Policy, WithNoRoomPagesMoveWhateverTheDebt) {
  const Footprint footprint{.bytes = kGiB, .peak_bytes = kGiB, .debt = 1'000'000};
  EXPECT_EQ(bytes_to_move(footprint, 4 * kMiB, /*has_near_fit=*/true), 4 * kMiB);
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
  const PoolLoad many{.reserved_bytes = kGiB, .active_queue_count = kManyQueues + 1};
  const auto with = [&](auto change) {
    PoolLoad load = many;
    change(load);
    return may_skip_search(load, kMinPage, 0);
  };
  EXPECT_TRUE(may_skip_search(many, kMinPage, 0));
  EXPECT_FALSE(may_skip_search(many, kMinPage + 1, 0));
  EXPECT_FALSE(may_skip_search(many, kMinPage, /*initial_size=*/kGiB));
  EXPECT_FALSE(with([](PoolLoad& load) { --load.active_queue_count; }));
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

constexpr Footprint kRoomy{.headroom = 80 * kGiB};

TEST(Policy, PagesGrowWithTheHeapAndTheBlock) {
  EXPECT_EQ(page_size({.request = 12 * kMiB, .heap_bytes = 64 * kMiB}, kRoomy), 6 * kMiB);
  EXPECT_EQ(page_size({.request = kGiB}, kRoomy), kLargeBlockPage);
  EXPECT_EQ(page_size({.request = kGiB, .heap_bytes = kGiB}, kRoomy), 16 * kMiB);
  EXPECT_EQ(page_size({.request = kGiB, .heap_bytes = 40 * kGiB}, kRoomy), kMaxPage);
  EXPECT_EQ(page_size({.request = 40 * kMiB, .heap_bytes = 40 * kGiB}, kRoomy), kMaxSharedPage);
  EXPECT_EQ(page_size({.request = kGiB, .heap_bytes = kGiB, .is_hasty = true}, kRoomy), 32 * kMiB);
  EXPECT_EQ(page_size({.request = kMinPage, .min_growth = 8 * kMiB}, kRoomy), 8 * kMiB);
}

TEST(Policy, PagesAreFineWhereThereIsLittleRoom) {
  EXPECT_EQ(page_size({.request = kGiB, .heap_bytes = 2 * kGiB},
                      {.bytes = 2 * kGiB, .headroom = 2 * kGiB}),
            4 * kMiB);
}

TEST(Policy, ASideZonesPagesAreNeverLarge) {
  Growth growth{.zone = Zone::kSubpage, .request = 100 * kKiB, .heap_bytes = 40 * kGiB};
  EXPECT_EQ(page_size(growth, kRoomy), kMinPage);
  growth.request = kMaxSubpageSize;
  EXPECT_EQ(page_size(growth, kRoomy), kMaxSidePage);
}

TEST(Policy, GrowthIsCutIntoPagesOfLikeSize) {
  EXPECT_EQ(next_page_size(34 * kMiB, 32 * kMiB, kMinPage), 18 * kMiB);
  EXPECT_EQ(next_page_size(64 * kMiB, 33 * kMiB, kMinPage), 32 * kMiB);
  EXPECT_EQ(next_page_size(64 * kMiB, 0, kMinPage), kMinPage);
}

TEST(Policy, RegionsAreAmpleUntilTheProcessRunsShortOfAddresses) {
  EXPECT_EQ(region_size(Zone::kMain, 80 * kGiB, kGiB, 0), 160 * kGiB);
  EXPECT_EQ(region_size(Zone::kMain, 80 * kGiB, kGiB, kAmpleAddresses), 8 * kGiB);
  EXPECT_EQ(region_size(Zone::kSlabs, 80 * kGiB, 0, 0), 20 * kGiB);
}

TEST(Policy, ASegmentFollowsTheHeapAndAReplacementHasRoomToSpare) {
  EXPECT_EQ(segment_size({.heap_bytes = kGiB}, kRoomy, /*is_replacement=*/false), 64 * kMiB);
  EXPECT_EQ(segment_size({.request = 70 * kMiB}, kRoomy, /*is_replacement=*/true), 128 * kMiB);
}

TEST(Policy, AGraphsSmallBlocksShareAChunkIfThereIsRoom) {
  EXPECT_EQ(graph_chunk_size(512 * kKiB, kGiB), kSharedGraphChunk);
  EXPECT_EQ(graph_chunk_size(512 * kKiB, kMiB), 512 * kKiB);
  EXPECT_EQ(graph_chunk_size(600 * kKiB, kGiB), 600 * kKiB);
}

TEST(Policy, AWindowHasToSaveMoreAsTheDebtRises) {
  Footprint footprint{.bytes = 8 * kGiB, .peak_bytes = 8 * kGiB};
  const Stitch stitch{.growth = 256 * kMiB, .page_count = 8};
  EXPECT_TRUE(is_worth_stitching(footprint, stitch));
  EXPECT_FALSE(is_worth_stitching(footprint, {.growth = 32 * kMiB, .page_count = 1}));
  footprint.debt = 2 * kAllowedDebt;
  EXPECT_FALSE(is_worth_stitching(footprint, stitch));
  EXPECT_TRUE(is_worth_stitching(footprint, {.growth = 4 * kGiB, .page_count = 64}));
  EXPECT_TRUE(
      is_worth_stitching(footprint, {.growth = 256 * kMiB, .page_count = 1, .is_extension = true}));
}

TEST(Policy, AWindowHasAddressesToGrowIntoButNoMoreThanThePoolCouldFill) {
  Footprint footprint = kRoomy;
  EXPECT_EQ(window_addresses(footprint, kGiB, 0), 4 * kGiB);
  footprint.are_blocks_growing = true;
  EXPECT_EQ(window_addresses(footprint, kGiB, 0), 32 * kGiB);
  EXPECT_EQ(window_addresses(footprint, kGiB, 2 * kAmpleAddresses), 4 * kGiB);
  EXPECT_EQ(window_addresses(footprint, 10 * kGiB, 0), 80 * kGiB);
}

TEST(AStitchDebt, IsPaidBackByWindowsThatServeAgainAndByCuts) {
  StitchDebt debt;
  debt.add(100);
  const std::size_t repaid = kUsesToRepay * StitchDebt::repayment(60);
  debt.earn(0, repaid);
  EXPECT_EQ(debt.pages(), 40U);
  debt.earn(30 * kCutsPerPage, repaid);
  EXPECT_EQ(debt.pages(), 10U);
  // Nothing is saved up.
  debt.earn(1000 * kCutsPerPage, repaid);
  debt.add(5);
  debt.earn(1000 * kCutsPerPage, repaid);
  EXPECT_EQ(debt.pages(), 5U);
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
