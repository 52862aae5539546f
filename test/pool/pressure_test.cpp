// What a pool does before it reports out-of-memory.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <thread>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

TEST(Pressure, AQueueWaitsForAFreeAtTheLimitAndTheHostDoesNot) {
  Rig rig({.limit = 64 * kMiB});
  const Rig::Queue a = rig.make_queue();
  const Rig::Queue b = rig.make_queue();
  const auto gate = rig.stall(a.handle);
  const Address block = rig.cycle(64 * kMiB, a);
  EXPECT_EQ(rig.allocate(64 * kMiB, b), block);
  EXPECT_FALSE(rig.can_finish(b));
  *gate = true;
  EXPECT_TRUE(rig.can_finish(b));
}

TEST(Pressure, NoQueueWaitsForWorkThatCameAfterTheFree) {
  Rig rig({.limit = 64 * kMiB});
  const Rig::Queue a = rig.make_queue();
  rig.cycle(64 * kMiB, a);
  rig.stall(a.handle);
  const Rig::Queue b = rig.make_queue();
  EXPECT_EQ(rig.allocate(64 * kMiB, b), 0U);
  EXPECT_TRUE(rig.can_finish(b));
}

TEST(Pressure, TheHostWaitsForAFreeThatHasNoEventUnlessForbidden) {
  for (const auto max_wait : {std::chrono::seconds(0), std::chrono::seconds(5)}) {
    Rig rig({.limit = 64 * kMiB, .max_wait = max_wait});
    const Rig::Queue a = rig.make_queue();
    rig.queues.submit(a.handle, [] {});
    rig.cycle(64 * kMiB, a);
    EXPECT_EQ(rig.allocate(64 * kMiB, rig.make_queue()) != 0, max_wait.count() != 0);
  }
}

TEST(Pressure, ARequestThatCannotFitLeavesTheCacheAlone) {
  Rig rig({.limit = 64 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  ASSERT_NE(rig.allocate(32 * kMiB, queue), 0U);
  rig.cycle(16 * kMiB, queue);
  const Stats before = rig.pool.stats();
  EXPECT_EQ(rig.allocate(40 * kMiB, queue), 0U);
  EXPECT_EQ(rig.pool.stats().driver_calls, before.driver_calls);
}

TEST(Pressure, PagesOfTheSmallBlocksZonesServeALargeBlock) {
  Rig rig({.limit = 256 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  rig.cycle(256, queue);
  rig.cycle(100 * kKiB, queue);
  EXPECT_NE(rig.allocate(256 * kMiB, queue), 0U);
}

TEST(Pressure, ASiblingGivesWayUnderABudgetThatIsNotWholePages) {
  for (const std::size_t size : {std::size_t{256}, kMiB, 3 * kMiB}) {
    Rig rig;
    const Rig::Queue queue = rig.make_queue();
    const auto budget = std::make_shared<Budget>(101 * kMiB);
    Pool& sibling = rig.open_pool({}, budget);
    sibling.deallocate(sibling.allocate(100 * kMiB, kMinAlignment, queue.timeline), queue.timeline);
    EXPECT_NE(rig.open_pool({}, budget).allocate(size, kMinAlignment, queue.timeline), 0U);
  }
}

TEST(Pressure, MemoryThatASiblingGivesBackByItselfIsUsed) {
  Rig rig;
  const Rig::Queue a = rig.make_queue();
  const auto budget = std::make_shared<Budget>(64 * kMiB);
  Pool& sibling = rig.open_pool({}, budget);
  const Address block = sibling.allocate(64 * kMiB, kMinAlignment, a.timeline);
  rig.queues.submit(a.handle, [] {});
  sibling.deallocate(block, a.timeline);
  const Rig::Queue b = rig.make_queue();
  a.timeline.close();
  rig.queues.submit(a.handle, [&] { sibling.trim_to(0); });
  EXPECT_NE(rig.open_pool({}, budget).allocate(64 * kMiB, kMinAlignment, b.timeline), 0U);
}

TEST(Pressure, RoomIsMadeUnderTheLimitAndThenOnTheDevice) {
  Rig rig({.limit = 100 * kMiB, .mapping = Mapping::kOff}, {.memory_bytes = 200 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  rig.cycle(60 * kMiB, queue);
  Pool& sibling = rig.open_pool({});
  sibling.deallocate(sibling.allocate(140 * kMiB, kMinAlignment, queue.timeline), queue.timeline);
  EXPECT_NE(rig.allocate(80 * kMiB, queue), 0U);
}

TEST(Pressure, ADriverThatHasRefusedIsNotMadeToMapEverythingAgain) {
  Rig rig({}, {.memory_bytes = kGiB});
  const Rig::Queue queue = rig.make_queue();
  ASSERT_NE(rig.allocate(512 * kMiB, queue), 0U);
  ASSERT_EQ(rig.allocate(600 * kMiB, queue), 0U);
  const Stats before = rig.pool.stats();
  EXPECT_EQ(rig.allocate(600 * kMiB, queue), 0U);
  EXPECT_EQ(rig.pool.stats().driver_calls, before.driver_calls);
  EXPECT_NE(rig.allocate(512 * kMiB, queue), 0U);
}

TEST(Pressure, PagesThatATrimIsGivingBackCountAsRoom) {
  Rig rig({.limit = 256 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  rig.memory.on_unmap([](Extent) { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
  std::atomic<bool> is_done = false;
  [[maybe_unused]] const auto trimmer = std::async(std::launch::async, [&] {
    while (!is_done) rig.trim();
  });
  for (int round = 0; round < 300; ++round) {
    rig.cycle(200 * kMiB, queue);
    std::this_thread::yield();
  }
  is_done = true;
}

}  // namespace
}  // namespace streampool::engine
