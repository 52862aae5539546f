// Who may reuse freed memory, and when.
#include <gtest/gtest.h>

#include <cstddef>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

class Ordering : public testing::TestWithParam<std::size_t> {
 protected:
  /// Whether `queue` gets any of `block` before the pool has to grow.
  bool reuses(Address block, const Rig::Queue& queue) {
    const std::size_t reserved = rig.reserved();
    while (rig.reserved() == reserved) {
      const Address other = rig.allocate(size, queue);
      if (other < block + size && block < other + size) return true;
    }
    return false;
  }

  const std::size_t size = GetParam();
  Rig rig;
  const Rig::Queue a = rig.make_queue();
  const Rig::Queue b = rig.make_queue();
};

TEST_P(Ordering, AQueueReusesItsOwnFreeWithNoEvent) {
  rig.stall(a.handle);
  const Address block = rig.cycle(size, a);
  const Stats before = rig.pool.stats();
  for (int round = 0; round < 100; ++round) EXPECT_EQ(rig.cycle(size, a), block);
  EXPECT_EQ(rig.queues.record_count(), 0U);
  EXPECT_EQ(rig.pool.stats().driver_calls, before.driver_calls);
}

TEST_P(Ordering, AnotherQueueReusesItOnlyOnceItIsFinished) {
  const auto gate = rig.stall(a.handle);
  const Address block = rig.cycle(size, a);
  EXPECT_FALSE(reuses(block, b));
  *gate = true;
  rig.run_all();
  EXPECT_TRUE(reuses(block, b));
}

TEST_P(Ordering, ReuseKeepsTheEarlierWork) {
  rig.stall(a.handle);
  const Address block = rig.cycle(size, a);
  ASSERT_EQ(rig.allocate(size, a), block);
  rig.free(block, b);
  EXPECT_FALSE(reuses(block, b));
}

TEST_P(Ordering, AUseCoversWorkUpToTheFree) {
  const Address block = rig.allocate(size, a);
  rig.pool.record_use(block, b.timeline);
  const auto gate = rig.stall(b.handle);
  rig.free(block, a);
  EXPECT_FALSE(reuses(block, a));
  *gate = true;
  rig.run_all();
  EXPECT_TRUE(reuses(block, a));
}

TEST_P(Ordering, AUseOutlastsTheWrapThatDeclaredIt) {
  const Address block = rig.allocate(size, a);
  rig.pool.record_use(block, b.timeline);
  rig.device.timelines().withdraw(b.timeline, /*destroyed=*/false);
  rig.stall(b.handle);
  rig.free(block, a);
  EXPECT_FALSE(reuses(block, a));
}

TEST_P(Ordering, AUseOnTheFreeingQueueHoldsNothingBack) {
  const Address block = rig.allocate(size, a);
  rig.pool.record_use(block, a.timeline);
  rig.stall(a.handle);
  rig.free(block, a);
  EXPECT_TRUE(reuses(block, a));
}

TEST_P(Ordering, SynchronizingFinishesFreesThoughMoreWorkFollows) {
  rig.queues.submit(a.handle, [] {});
  const Address block = rig.cycle(size, a);
  a.timeline.synchronize();
  rig.stall(a.handle);
  EXPECT_TRUE(reuses(block, b));
}

TEST_P(Ordering, TrimLeavesWhatIsPending) {
  const auto gate = rig.stall(a.handle);
  const Address block = rig.cycle(size, a);
  rig.trim();
  EXPECT_NO_THROW(rig.memory.physical({block, size}));
  *gate = true;
  rig.run_all();
  rig.trim();
  EXPECT_EQ(rig.reserved(), 0U);
}

TEST_P(Ordering, MaxPendingBoundsWhatAStalledConsumerHoldsBack) {
  Rig eager({.max_pending = 0});
  const Rig::Queue producer = eager.make_queue();
  const Rig::Queue consumer = eager.make_queue();
  eager.stall(consumer.handle);
  for (int round = 0; round < 20000; ++round) eager.free(eager.allocate(size, producer), consumer);
  EXPECT_LE(eager.reserved(), (2 * size) + (4 * kMiB));
  EXPECT_GT(eager.pool.stats().waits, 0U);
}

TEST_P(Ordering, ByDefaultNoQueueWaitsWhileThePoolCanGrow) {
  rig.cycle(kMiB, b);
  rig.stall(a.handle);
  rig.cycle(8 * kGiB, a);
  for (int count = 0; count < 200; ++count) ASSERT_NE(rig.allocate(size, b), 0U);
  EXPECT_EQ(rig.pool.stats().waits, 0U);
  EXPECT_TRUE(rig.can_finish(b));
}

TEST_P(Ordering, ASynchronousAllocationDoesNotSitOutMaxWaitWhileThereIsRoom) {
  rig.stall(a.handle);
  rig.cycle(8 * kGiB, a);
  for (int count = 0; count < 200; ++count) {
    ASSERT_NE(rig.pool.allocate(size, kMinAlignment, rig.device.timelines().host()), 0U);
  }
  // On the simulated clock, by which growing takes no time.
  EXPECT_EQ(rig.queues.now().count(), 0);
}

TEST_P(Ordering, AUseOutlastsTheTimelineOfItsQueue) {
  const Address block = rig.allocate(size, a);
  rig.pool.record_use(block, b.timeline);
  rig.device.timelines().withdraw(b.timeline, /*destroyed=*/false);
  // Enough for the table to look for timelines that it can pass on.
  for (int count = 0; count < 600; ++count)
    rig.device.timelines().find_raw(rig.queues.create_queue());
  ASSERT_GT(b.timeline.generation(), 1U);
  rig.stall(b.handle);
  rig.free(block, a);
  EXPECT_FALSE(reuses(block, a));
}

TEST_P(Ordering, AUseCoversTheNextQueueOnATimeline) {
  const Address block = rig.allocate(size, a);
  rig.pool.record_use(block, b.timeline);
  rig.device.timelines().withdraw(b.timeline, /*destroyed=*/true);
  const Rig::Queue next = rig.make_queue();
  ASSERT_EQ(&next.timeline, &b.timeline);
  rig.pool.record_use(block, next.timeline);
  rig.stall(next.handle);
  rig.free(block, a);
  EXPECT_FALSE(reuses(block, a));
}

INSTANTIATE_TEST_SUITE_P(, Ordering, testing::Values(256, 32 * kKiB, 100 * kKiB, 6 * kMiB));

class SmallFreeBesideAnIdleHole : public testing::Test {
 protected:
  void SetUp() override {
    rig.cycle(kMiB, b);
    rig.cycle(2 * kGiB, a);
    a.timeline.synchronize();
    const Address block = rig.allocate(40 * kMiB, a);
    rig.stall(a.handle);
    rig.free(block, a);
  }

  Rig rig;
  const Rig::Queue a = rig.make_queue();
  const Rig::Queue b = rig.make_queue();
};

TEST_F(SmallFreeBesideAnIdleHole, MakesNoOtherQueueWaitOrGrow) {
  const std::size_t reserved = rig.reserved();
  EXPECT_NE(rig.allocate(kGiB, b), 0U);
  EXPECT_TRUE(rig.can_finish(b));
  EXPECT_EQ(rig.reserved(), reserved);
}

TEST_F(SmallFreeBesideAnIdleHole, LeavesTheHoleToBeTrimmed) {
  rig.trim();
  EXPECT_GE(rig.reserved(), 40 * kMiB);
  EXPECT_LE(rig.reserved(), 40 * kMiB + policy::kMaxSharedPage);
}

}  // namespace
}  // namespace streampool::engine
