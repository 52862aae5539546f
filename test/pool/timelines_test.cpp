// Queues that come and go, and handles that come back.
#include <gtest/gtest.h>

#include <cstddef>
#include <thread>
#include <vector>

#include "test/pool/rig.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::engine {
namespace {

class Timelines : public testing::Test {
 protected:
  Address cycle_raw(QueueHandle handle) {
    const TimelineTable::Pin timeline = table.find_raw(handle);
    return rig.cycle(kMiB, {handle, *timeline});
  }

  Rig rig;
  TimelineTable& table = rig.device.timelines();
};

TEST_F(Timelines, AHandleThatComesBackIsAnotherQueue) {
  const QueueHandle handle = rig.queues.create_queue();
  rig.stall(handle);
  const Address block = cycle_raw(handle);
  EXPECT_EQ(cycle_raw(handle), block);
  rig.queues.destroy_queue(handle);
  ASSERT_EQ(rig.queues.create_queue(), handle);
  EXPECT_NE(cycle_raw(handle), block);
}

TEST_F(Timelines, ThePerThreadHandleIsAnotherQueueInEachThread) {
  rig.stall(sim::Queues::kPerThread);
  const Address block = cycle_raw(sim::Queues::kPerThread);
  std::thread([&] { EXPECT_NE(cycle_raw(sim::Queues::kPerThread), block); }).join();
}

TEST_F(Timelines, ACapturingQueueHasNone) {
  const QueueHandle handle = rig.queues.create_queue();
  rig.queues.captures().begin(handle);
  EXPECT_EQ(table.find_raw(handle), nullptr);
}

TEST_F(Timelines, TheirNumberFollowsTheQueuesInUse) {
  for (int round = 0; round < 10000; ++round) {
    const QueueHandle raw = rig.queues.create_queue();
    cycle_raw(raw);
    rig.queues.destroy_queue(raw);
    const Rig::Queue queue = rig.make_queue();
    rig.cycle(256, queue);
    table.withdraw(queue.timeline, /*destroyed=*/round % 2 == 0);
    rig.queues.destroy_queue(queue.handle);
  }
  EXPECT_LE(table.count(), 300U);
  EXPECT_LE(rig.reserved(), 8 * kMiB);
}

TEST_F(Timelines, NoRawQueueLosesItsOwnDuringACall) {
  // Those that are kept for good, and as many that only their pins keep.
  std::vector<TimelineTable::Pin> calls(2 * policy::kKeptRawTimelines);
  for (TimelineTable::Pin& timeline : calls) timeline = table.find_raw(rig.queues.create_queue());
  for (std::size_t count = 0; count < 4 * policy::kMinRawBeforeSweep; ++count)
    cycle_raw(rig.queues.create_queue());
  ASSERT_LT(table.count(), 2 * policy::kMinRawBeforeSweep);
  for (const TimelineTable::Pin& timeline : calls) EXPECT_EQ(timeline->generation(), 1U);
}

TEST_F(Timelines, ABlockThatOutlivesItsUsersKeepsNoneOfThem) {
  const Rig::Queue owner = rig.make_queue();
  const Address block = rig.allocate(kMiB, owner);
  for (int round = 0; round < 10000; ++round) {
    const Rig::Queue user = rig.make_queue();
    rig.pool.record_use(block, user.timeline);
    table.withdraw(user.timeline, /*destroyed=*/true);
    rig.queues.destroy_queue(user.handle);
  }
  EXPECT_EQ(table.count(), 2U);
  // Nor does its free await the queue that has their timeline now.
  rig.stall(rig.make_queue().handle);
  rig.free(block, owner);
  EXPECT_EQ(rig.allocate(kMiB, owner), block);
}

TEST_F(Timelines, ABusyQueuesTimelineIsNotPassedOn) {
  const Rig::Queue busy = rig.make_queue();
  rig.stall(busy.handle);
  const Address block = rig.cycle(kMiB, busy);
  table.withdraw(busy.timeline, /*destroyed=*/true);
  rig.queues.destroy_queue(busy.handle);
  EXPECT_NE(rig.cycle(kMiB, rig.make_queue()), block);
}

TEST_F(Timelines, ARawQueueThatIsBeingSynchronizedNeedsNoLateEvent) {
  const QueueHandle handle = rig.queues.create_queue();
  const TimelineTable::Pin timeline = table.find_raw(handle);
  bool is_covered = false;
  rig.queues.submit(handle, [&] { is_covered = timeline->is_drained(); });
  timeline->synchronize();
  EXPECT_TRUE(is_covered);
}

TEST_F(Timelines, AnAllocationThatWaitsGivesOthersNothingToWaitFor) {
  rig.pool.set_limit(4 * kMiB);
  const Rig::Queue busy = rig.make_queue();
  const Rig::Queue taker = rig.make_queue();
  rig.stall(busy.handle);
  rig.cycle(4 * kMiB, busy);
  const Epoch epoch = taker.timeline.now().epoch;
  ASSERT_NE(rig.allocate(4 * kMiB, taker), 0U);
  ASSERT_EQ(rig.pool.stats().waits, 1U);
  EXPECT_FALSE(taker.timeline.can_wait_for(epoch));
}

TEST_F(Timelines, WrappingAQueueAnewForEachCallReusesItsFrees) {
  const QueueHandle handle = rig.queues.create_queue();
  rig.stall(handle);
  for (int round = 0; round < 500; ++round) {
    Timeline& timeline = table.promise(handle);
    rig.cycle(16 * kMiB, {handle, timeline});
    table.withdraw(timeline, /*destroyed=*/false);
  }
  EXPECT_EQ(rig.reserved(), 16 * kMiB);
}

TEST_F(Timelines, OneTrimIsEnoughAfterManyEvents) {
  const Rig::Queue queue = rig.make_queue();
  for (int epoch = 0; epoch < 100; ++epoch) queue.timeline.close();
  rig.cycle(2 * kMiB, queue);
  EXPECT_EQ(rig.trim(), 2 * kMiB);
}

TEST_F(Timelines, EpochsFinishInOrderThoughEventsAreFew) {
  const Rig::Queue queue = rig.make_queue();
  std::vector<Fence> fences;
  std::size_t done = 0;
  for (int epoch = 0; epoch < 100; ++epoch) {
    rig.queues.submit(queue.handle, [&] { ++done; });
    fences.push_back(queue.timeline.close());
  }
  while (rig.queues.step(0)) {
    queue.timeline.poll();
    EXPECT_TRUE(done == fences.size() || !fences[done].is_finished()) << done;
  }
  EXPECT_TRUE(fences.back().is_finished());
}

TEST_F(Timelines, ASetKeepsTheNewestFenceOfEachOfManyQueues) {
  std::vector<Timeline*> timelines(40);
  for (Timeline*& timeline : timelines) timeline = &rig.make_queue().timeline;
  FenceSet set;
  const auto add_all = [&](Epoch epoch, std::size_t stride) {
    for (std::size_t index = 0; index < timelines.size(); ++index) {
      set.add({timelines[index * stride % timelines.size()], epoch});
    }
  };
  add_all(1, 7);
  for (std::size_t index = 0; index < timelines.size(); index += 3) timelines[index]->synchronize();
  set.drop_finished();
  EXPECT_EQ(set.size(), 26U);
  add_all(5, 11);
  add_all(4, 13);
  EXPECT_EQ(set.size(), timelines.size());
  for (Timeline* timeline : timelines) {
    EXPECT_TRUE(set.covers({timeline, 5}));
    EXPECT_FALSE(set.covers({timeline, 6}));
  }
  EXPECT_FALSE(set.covers({&rig.make_queue().timeline, 1}));
}

}  // namespace
}  // namespace streampool::engine
