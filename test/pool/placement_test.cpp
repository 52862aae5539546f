// Where blocks go: buckets and the heap.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/policy/buckets.hpp"
#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

TEST(Buckets, WasteAtMostAnEighthAndKeepAlignment) {
  for (std::size_t size = kMinAlignment; size <= kMaxSmallSize; size += kMinAlignment) {
    const std::size_t rounded = kBuckets[bucket_of(size)].size;
    EXPECT_GE(rounded, size);
    EXPECT_LE(rounded - size, size / 8);
    EXPECT_EQ(rounded % (size & ~(size - 1)), 0U) << size;
  }
}

class Placement : public testing::Test {
 protected:
  Rig rig;
  const Rig::Queue queue = rig.make_queue();
};

TEST_F(Placement, LargeBlocksAreCutToSize) {
  const Address first = rig.allocate(kMiB + 1, queue);
  EXPECT_EQ(rig.allocate(kMiB, queue), first + kMiB + kMinAlignment);
  EXPECT_EQ(rig.pool.stats().allocated_bytes, (2 * kMiB) + kMinAlignment);
}

TEST_F(Placement, NeighboursMergeAndTheSmallestHoleServes) {
  std::vector<Address> blocks(8);
  for (Address& block : blocks) block = rig.allocate(kMiB, queue);
  for (const std::size_t index : {0U, 2U, 1U, 5U, 4U}) rig.free(blocks[index], queue);
  EXPECT_EQ(rig.allocate(2 * kMiB, queue), blocks[4]);
  EXPECT_EQ(rig.allocate(3 * kMiB, queue), blocks[0]);
}

TEST_F(Placement, SegmentsServeWhenEveryReservationIsRefused) {
  Rig none({}, {.largest_reservation = 0});
  const Rig::Queue on = none.make_queue();
  const Address block = none.cycle(64 * kMiB, on);
  EXPECT_NO_THROW(none.memory.physical({block, 64 * kMiB}));
  EXPECT_EQ(none.trim(), 64 * kMiB);
  EXPECT_EQ(none.memory.address_bytes(), 0U);
}

TEST_F(Placement, IdleMemoryGoesBackAfterItsTicksAndBusyMemoryStays) {
  rig.cycle(kGiB, queue);
  const auto work_and_tick = [&] {
    rig.cycle(100 * kMiB, queue);
    rig.pool.idle_release().tick();
  };
  for (std::size_t tick = 0; tick < policy::kReleaseTicks; ++tick) work_and_tick();
  EXPECT_EQ(rig.reserved(), kGiB);
  work_and_tick();
  work_and_tick();  // The last page that went may have been needed in part.
  const Stats settled = rig.pool.stats();
  EXPECT_LE(settled.reserved_bytes, 110 * kMiB);
  for (int tick = 0; tick < 20; ++tick) work_and_tick();
  EXPECT_EQ(rig.pool.stats().driver_calls, settled.driver_calls);
}

TEST(IdleMemory, IsJudgedApartFromUnpooledBlocks) {
  Rig rig({.max_poolable_size = 128 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  const Address unpooled = rig.allocate(kGiB, queue);
  const auto tick_after = [&](std::size_t work, std::size_t ticks) {
    for (std::size_t tick = 0; tick < ticks; ++tick) {
      if (work != 0) rig.cycle(work, queue);
      rig.pool.idle_release().tick();
    }
  };
  tick_after(100 * kMiB, 1);
  const std::uint64_t calls = rig.pool.stats().driver_calls;
  tick_after(100 * kMiB, 20);
  EXPECT_EQ(rig.pool.stats().driver_calls - calls, 0U);
  tick_after(0, policy::kReleaseTicks + 1);
  EXPECT_EQ(rig.reserved(), kGiB);

  const auto gate = rig.stall(queue.handle);
  rig.free(unpooled, queue);
  tick_after(0, 1);
  EXPECT_EQ(rig.reserved(), kGiB);
  *gate = true;
  rig.run_all();
  tick_after(0, 1);
  EXPECT_EQ(rig.reserved(), 0U);
}

/// A pool that has met so many queues.
struct ManyQueueRig : Rig {
  static constexpr std::size_t kSize = 512 * kKiB;

  explicit ManyQueueRig(std::size_t count, const Settings& settings = {}) : Rig(settings) {
    if (settings.initial_size != 0) pool.core().take_initial_size();
    while (members.size() < count) cycle(kSize, members.emplace_back(make_queue()));
  }

  /// Each queue in turn frees a block and allocates one that its cache cannot serve.
  void churn(std::size_t steps) {
    for (std::size_t step = 0; step < steps; ++step) {
      const Queue& queue = members[step % members.size()];
      cycle(kSize + (kMinAlignment * (1 + (step / members.size() % 64))), queue);
    }
  }

  std::vector<Queue> members;
};

TEST(ManyQueues, PollsForEachCutDoNotFollowTheNumberOfQueues) {
  const auto events_with = [](std::size_t count) {
    ManyQueueRig many(count, {.initial_size = 8 * kGiB});
    const std::uint64_t before = many.queues.record_count();
    many.churn(10'000);
    return many.queues.record_count() - before;
  };
  EXPECT_LT(events_with(500), 2 * events_with(100));
}

TEST(ManyQueues, ALateQueueKeepsMorePendingFreesThanItsLogHolds) {
  ManyQueueRig many(2 * policy::kManyQueues, {.max_pending = kUnlimited});
  const Rig::Queue& busy = many.members.back();
  std::vector<Address> blocks(40);
  for (Address& block : blocks) block = many.allocate(ManyQueueRig::kSize, busy);
  many.stall(busy.handle);
  for (const Address block : blocks) many.free(block, busy);

  const std::size_t reserved = many.reserved();
  while (many.reserved() < 2 * reserved) {
    const Extent other{many.allocate(ManyQueueRig::kSize, many.members.front()),
                       ManyQueueRig::kSize};
    for (const Address block : blocks) ASSERT_FALSE(other.overlaps({block, ManyQueueRig::kSize}));
  }
  const std::size_t grown = many.reserved();
  for (std::size_t count = 0; count < blocks.size(); ++count)
    many.allocate(ManyQueueRig::kSize, busy);
  EXPECT_EQ(many.reserved(), grown);
}

TEST(ManyQueues, ATightPoolTakesALittleSlackAndThenPollsSeldom) {
  ManyQueueRig many(100);
  many.allocate(16 * kGiB, many.members.front());
  while (many.reserved() - many.pool.core().allocated_bytes() >= kMinPage) {
    many.allocate(ManyQueueRig::kSize, many.members.front());
  }
  const std::size_t reserved = many.reserved();
  const std::uint64_t events = many.queues.record_count();
  many.churn(5000);
  EXPECT_LT(many.queues.record_count() - events, 2500U);
  EXPECT_LE(many.reserved() - reserved, reserved / 64);
}

TEST(ManyQueues, TheirModeEndsOnceTheyHaveGoneAndLosesNoBlock) {
  ManyQueueRig many(100);
  const auto active = [&] { return many.pool.core().monitor().load().active_queue_count; };
  many.churn(20'000);
  EXPECT_EQ(active(), 100U);

  const Rig::Queue returning = many.members.back();
  while (many.members.size() > 2) many.members.pop_back();
  many.churn(20'000);
  EXPECT_EQ(active(), 2U);
  many.cycle(ManyQueueRig::kSize, returning);
  EXPECT_EQ(active(), 3U);
  many.trim();
  EXPECT_EQ(many.reserved(), 0U);
}

TEST(ManyQueues, SlackIsNoWayAroundTheBoundOnPendingMemory) {
  ManyQueueRig many(100, {.max_pending = 512 * kMiB});
  for (const Rig::Queue& queue : many.members) {
    many.stall(queue.handle);
    std::vector<Address> blocks(40);
    for (Address& block : blocks) block = many.allocate(ManyQueueRig::kSize, queue);
    for (const Address block : blocks) many.free(block, queue);
    queue.timeline.close();
  }
  EXPECT_LT(many.reserved(), kGiB);
}

TEST_F(Placement, AFreeSlotIsFoundBehindSlabsThatAwaitAnotherQueue) {
  const Rig::Queue busy = rig.make_queue();
  // Each block has a slab, and a queue's cache keeps only a few of them.
  const auto allocate_some = [&](const Rig::Queue& on) {
    std::vector<Address> blocks(20);
    for (Address& block : blocks) block = rig.allocate(kMaxSmallSize, on);
    return blocks;
  };
  const std::vector<Address> finished = allocate_some(queue);
  const std::vector<Address> pending = allocate_some(busy);
  for (const Address block : finished) rig.free(block, queue);
  queue.timeline.synchronize();
  for (const Address block : pending) rig.free(block, busy);
  const Address block = rig.allocate(kMaxSmallSize, rig.make_queue());
  EXPECT_NE(std::ranges::find(finished, block), finished.end());
}

}  // namespace
}  // namespace streampool::engine
