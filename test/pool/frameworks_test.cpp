// The order of frees on frameworks' queues, and the events for the whole device that it rests on.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

constexpr std::size_t kLarge = 64 * kMiB;

class FrameworksFree : public testing::TestWithParam<std::size_t> {
 protected:
  /// Frees a block on `a` under work of a queue that the pool has never met.
  Address free_under_unknown_work() {
    const Address block = rig.allocate(size, a);
    gate = rig.stall(rig.queues.create_queue());
    rig.free(block, a);
    return block;
  }
  void finish_unknown_work() {
    *gate = true;
    rig.run_all();
  }
  /// Whether `queue` gets any of `block` before the pool has grown by a page and then by another.
  bool reuses(Address block, const Rig::Queue& queue) {
    const std::size_t reserved = rig.reserved();
    while (rig.reserved() <= reserved + kMinPage) {
      const Address other = rig.allocate(size, queue);
      if (other < block + size && block < other + size) return true;
    }
    return false;
  }

  const std::size_t size = GetParam();
  Rig rig;
  const Rig::Queue a = rig.make_framework_queue();
  const Rig::Queue b = rig.make_framework_queue();
  std::shared_ptr<bool> gate;
};

TEST_P(FrameworksFree, ServesItsOwnQueueAtOnceWithNoEvent) {
  const Address block = free_under_unknown_work();
  for (int round = 0; round < 1000; ++round) EXPECT_EQ(rig.cycle(size, a), block);
  EXPECT_EQ(rig.queues.record_count(), 0U);
}

TEST_P(FrameworksFree, ServesAnotherOnlyOnceAllTheDevicesWorkIsDone) {
  const Address block = free_under_unknown_work();
  rig.cycle(kMinPage, a);  // A few bytes alone are not worth an event.
  a.timeline.synchronize();
  EXPECT_FALSE(reuses(block, b));
  EXPECT_FALSE(reuses(block, rig.make_queue()));
  finish_unknown_work();
  EXPECT_TRUE(reuses(block, b));
  EXPECT_EQ(rig.pool.stats().waits, 0U);
}

TEST_P(FrameworksFree, DoesNotServeAnotherLibraryOnTheSameStream) {
  const Address block = free_under_unknown_work();
  TimelineTable& table = rig.device.timelines();
  EXPECT_FALSE(reuses(block, {a.handle, table.add_framework(a.handle)}));
  EXPECT_FALSE(reuses(block, {a.handle, table.promise(a.handle)}));
}

TEST_P(FrameworksFree, DoesNotServeAQueueThatWaitsForItsOwn) {
  const Address block = free_under_unknown_work();
  b.timeline.learn(a.timeline.history());
  EXPECT_FALSE(reuses(block, b));
}

TEST_P(FrameworksFree, DoesNotServeTheNextQueueOnItsTimeline) {
  const Address block = free_under_unknown_work();
  rig.device.timelines().withdraw_framework(a.timeline);
  EXPECT_FALSE(reuses(block, rig.make_framework_queue()));
}

TEST_P(FrameworksFree, StaysMappedUntilAllTheDevicesWorkIsDone) {
  const Address block = free_under_unknown_work();
  rig.trim();
  EXPECT_NO_THROW(rig.memory.physical({block, size}));
  finish_unknown_work();
  rig.trim();
  EXPECT_EQ(rig.reserved(), 0U);
}

TEST_P(FrameworksFree, IsWhatASynchronousFreeOfItsBlockMeans) {
  const Address block = rig.allocate(size, a);
  rig.stall(rig.queues.create_queue());
  rig.pool.deallocate_on_host(block);
  EXPECT_FALSE(reuses(block, b));
  EXPECT_TRUE(reuses(block, a));
}

TEST_P(FrameworksFree, ServesItsOwnQueueOnceADeclaredUserHasPassed) {
  const Rig::Queue user = rig.make_queue();
  const Address block = rig.allocate(size, a);
  rig.pool.record_use(block, user.timeline);
  rig.stall(rig.queues.create_queue());
  gate = rig.stall(user.handle);
  rig.free(block, a);
  EXPECT_FALSE(reuses(block, a));
  finish_unknown_work();
  EXPECT_TRUE(reuses(block, a));
}

INSTANTIATE_TEST_SUITE_P(, FrameworksFree, testing::Values(256, 32 * kKiB, 100 * kKiB, 6 * kMiB));

TEST(Frameworks, TheHostWaitsForTheDeviceAtALimitAndNoQueueDoes) {
  Rig rig({.limit = kLarge});
  const Rig::Queue a = rig.make_framework_queue();
  const Rig::Queue b = rig.make_framework_queue();
  const auto gate = rig.stall(rig.queues.create_queue());
  const Address block = rig.cycle(kLarge, a);
  EXPECT_EQ(rig.allocate(kLarge, b), 0U);
  *gate = true;
  EXPECT_EQ(rig.allocate(kLarge, b), block);
  EXPECT_EQ(rig.pool.stats().waits, 0U);
}

TEST(Frameworks, NorDoesOneWaitThereForADeclaredUser) {
  Rig rig({.limit = kLarge});
  const Rig::Queue queue = rig.make_framework_queue();
  const Rig::Queue user = rig.make_queue();
  const Address block = rig.allocate(kLarge, queue);
  rig.pool.record_use(block, user.timeline);
  rig.queues.submit(user.handle, [] {});
  rig.free(block, queue);
  EXPECT_EQ(rig.allocate(kLarge, queue), block);
  EXPECT_EQ(rig.pool.stats().waits, 0U);
}

TEST(Frameworks, ASiblingGetsTheirMemoryOnlyOnceTheDeviceIsDone) {
  Rig rig({}, {.memory_bytes = kLarge});
  const Rig::Queue queue = rig.make_framework_queue();
  const auto gate = rig.stall(rig.queues.create_queue());
  rig.cycle(kLarge, queue);
  Pool& sibling = rig.open_pool({});
  EXPECT_EQ(sibling.allocate(kLarge, kMinAlignment, queue.timeline), 0U);
  *gate = true;
  EXPECT_NE(sibling.allocate(kLarge, kMinAlignment, queue.timeline), 0U);
}

TEST(Frameworks, MaxPendingBoundsWhatTheyKeepFromEachOther) {
  Rig rig({.max_pending = kLarge});
  for (int count = 0; count < 20; ++count) {
    const Rig::Queue queue = rig.make_framework_queue();
    rig.queues.submit(queue.handle, [] {});
    rig.cycle(kLarge, queue);
  }
  EXPECT_EQ(rig.reserved(), 2 * kLarge);
}

TEST(Frameworks, OneThatGoesOnFreeingDoesNotKeepAHoleFromAnother) {
  Rig rig({.limit = 4 * kLarge, .max_wait = {}});
  const Rig::Queue busy = rig.make_framework_queue();
  const Rig::Queue other = rig.make_framework_queue();
  const auto gate = rig.stall(busy.handle);
  rig.cycle(4 * kLarge, busy);
  ASSERT_EQ(rig.allocate(kLarge, other), 0U);
  rig.stall(busy.handle);
  for (std::size_t count = 0; count < 300; ++count) rig.cycle(kMiB + (count * 512), busy);
  *gate = true;
  rig.run_all();
  EXPECT_NE(rig.allocate(kLarge, other), 0U);
}

TEST(Frameworks, OneLeavesReadyMemoryToTheOthersWhileItsOwnWillDo) {
  Rig rig;
  const Rig::Queue training = rig.make_framework_queue();
  const Rig::Queue uploads = rig.make_framework_queue();
  const Address activations = rig.allocate(8 * kLarge, training);
  rig.allocate(kLarge, training);
  const Address batch = rig.cycle(kLarge, uploads);
  rig.device.timelines().synchronize();
  rig.stall(training.handle);
  rig.free(activations, training);
  const std::size_t reserved = rig.reserved();
  EXPECT_EQ(rig.cycle(kLarge / 2, training), activations);
  EXPECT_EQ(rig.allocate(kLarge, uploads), batch);
  EXPECT_EQ(rig.reserved(), reserved);
}

TEST(Frameworks, OnesBatchesComeBackToItFromTheQueueThatUsedThem) {
  Rig rig;
  const Rig::Queue training = rig.make_framework_queue();
  const Rig::Queue uploads = rig.make_framework_queue();
  Timeline& user = rig.device.timelines().promise(training.handle);
  const auto use_and_free = [&](Address batch) {
    rig.pool.record_use(batch, user);
    rig.free(batch, uploads);
  };
  const Address first = rig.allocate(kLarge, uploads);
  rig.cycle(kLarge, training);
  const auto gate = rig.stall(training.handle);
  use_and_free(first);
  rig.allocate(kLarge, uploads);
  *gate = true;
  rig.run_all();
  rig.stall(training.handle);
  rig.allocate(kLarge, training);
  rig.allocate(kLarge, training);
  EXPECT_EQ(rig.allocate(kLarge, uploads), first);
}

TEST(Frameworks, BlocksThatARawQueueUsedDoNotPileUp) {
  Rig rig;
  const Rig::Queue queue = rig.make_framework_queue();
  const TimelineTable::Pin user = rig.device.timelines().find_raw(rig.queues.create_queue());
  for (int count = 0; count < 100; ++count) {
    const Address block = rig.allocate(kLarge, queue);
    rig.pool.record_use(block, *user);
    rig.free(block, queue);
    rig.run_all();
  }
  EXPECT_LE(rig.reserved(), 3 * kLarge);
}

TEST(Frameworks, TheirWindowsDoNotPileUp) {
  for (const bool is_older_driver : {false, true}) {
    Rig rig({}, {.blocks_to_record_all = is_older_driver});
    const Rig::Queue queue = rig.make_framework_queue();
    std::vector<Address> blocks(64);
    for (Address& block : blocks) block = rig.allocate(16 * kMiB, queue);
    for (std::size_t index = 0; index < blocks.size(); index += 2) rig.free(blocks[index], queue);
    // With no room to spare, and other holes each time, every large block takes a new window.
    const std::size_t room = is_older_driver ? 2 * kGiB : kGiB;
    rig.pool.set_limit(room);
    std::size_t most_bytes = 0;
    for (std::size_t round = 0; round < 300; ++round) {
      Address& moved = blocks[((round * 14) + 1) % blocks.size()];
      rig.free(std::exchange(moved, rig.allocate(16 * kMiB, queue)), queue);
      rig.cycle((500 * kMiB) + (round * kKiB), queue);
      most_bytes = std::max(most_bytes, rig.pool.core().central().window_usage().bytes);
    }
    EXPECT_GT(rig.pool.stats().stitches, is_older_driver ? 10U : 100U);
    EXPECT_LE(most_bytes, (is_older_driver ? 33 : 17) * rig.reserved());
  }
}

TEST(Frameworks, TheirTimelinesPassOnThoughThePoolNeverMisses) {
  Rig rig({.initial_size = kGiB});
  rig.pool.core().take_initial_size();
  for (int round = 0; round < 5000; ++round) {
    const Rig::Queue queue = rig.make_framework_queue();
    rig.cycle(64 * kKiB, queue);
    rig.device.timelines().withdraw_framework(queue.timeline);
    rig.queues.destroy_queue(queue.handle);
  }
  EXPECT_LE(rig.device.timelines().count(), 40U);
  EXPECT_EQ(rig.reserved(), kGiB);
}

TEST(DeviceEvents, NoneIsRecordedForOneQueueOrForAFewBytes) {
  Rig rig;
  const Rig::Queue a = rig.make_framework_queue();
  rig.cycle(4096, rig.make_framework_queue());
  for (std::size_t size = kMinPage; size < kGiB; size *= 2) rig.cycle(size, a);
  EXPECT_EQ(rig.queues.record_count(), 0U);
}

TEST(DeviceEvents, NoneIsRecordedInAFree) {
  Rig rig;
  const Address block = rig.allocate(kLarge, rig.make_queue());
  const TimelineTable::Pin raw = rig.device.timelines().find_raw(rig.queues.create_queue());
  rig.pool.record_use(block, *raw);
  rig.pool.deallocate_on_host(block);
  EXPECT_EQ(rig.queues.record_count(), 0U);
}

TEST(DeviceEvents, NoneIsRecordedToSaveGrowthOnceACaptureHasComeUnannounced) {
  Rig rig({.limit = 2 * kLarge});
  rig.family.note_unannounced_capture();
  rig.cycle(kLarge, rig.make_framework_queue());
  rig.cycle(kLarge, rig.make_framework_queue());
  EXPECT_EQ(rig.queues.record_count(), 0U);
  EXPECT_NE(rig.allocate(kLarge, rig.make_framework_queue()), 0U);
}

TEST(DeviceEvents, AnOlderDriverIsNotWaitedForWhileThereIsRoom) {
  Rig rig({}, {.blocks_to_record_all = true});
  rig.stall(rig.queues.create_queue());
  for (int count = 0; count < 8; ++count) rig.cycle(kGiB, rig.make_framework_queue());
  EXPECT_EQ(rig.reserved(), 8 * kGiB);
  EXPECT_TRUE(rig.pool.core().blocks_to_trim());
}

TEST(DeviceEvents, AnOlderDriverIsWaitedForOnlyBeforePinnedMemoryPilesUp) {
  for (const MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kHost}) {
    Rig rig({}, {.blocks_to_record_all = true});
    Pool pool({.device = rig.device, .kind = kind}, {});
    const TimelineTable::Pin raw = rig.device.timelines().find_raw(rig.queues.create_queue());
    for (int count = 0; count < 20; ++count) {
      const Address block = pool.allocate(kLarge, kMinAlignment, rig.device.timelines().host());
      pool.record_use(block, *raw);
      pool.deallocate_on_host(block);
    }
    EXPECT_EQ(pool.stats().reserved_bytes >= 20 * kLarge, kind == MemoryKind::kDevice);
    EXPECT_EQ(rig.queues.record_count() == 0, kind == MemoryKind::kDevice);
  }
}

TEST(DeviceEvents, OneIsRecordedAsACaptureIsAnnouncedIfAFreeNeedsIt) {
  Rig rig({.limit = kLarge});
  TimelineTable& table = rig.device.timelines();
  table.prepare_for_capture();
  EXPECT_EQ(rig.queues.record_count(), 0U);
  const Address block = rig.pool.allocate(kLarge, kMinAlignment, table.host());
  rig.pool.record_use(block, *table.find_raw(rig.queues.create_queue()));
  rig.pool.deallocate_on_host(block);
  rig.family.count_announced_captures(1);
  table.prepare_for_capture();
  EXPECT_EQ(rig.pool.allocate(kLarge, kMinAlignment, table.host()), block);
  rig.family.count_announced_captures(-1);
}

TEST(DeviceEvents, OneKeepsATrimThatWouldBlockFromABusyFramework) {
  Rig rig({.mapping = Mapping::kOff}, {.blocks_to_deallocate = true});
  const Rig::Queue queue = rig.make_framework_queue();
  rig.cycle(kLarge, queue);
  const auto is_open = rig.stall(queue.handle);
  EXPECT_TRUE(rig.pool.core().would_block_to_trim());
  const auto first_answer = rig.queues.now();
  EXPECT_TRUE(rig.pool.core().would_block_to_trim());
  EXPECT_EQ(rig.queues.now(), first_answer);
  *is_open = true;
  rig.run_all();
  EXPECT_FALSE(rig.pool.core().would_block_to_trim());
}

TEST(DeviceEvents, OneThatTakesAMomentDoesNotMakeTheDeviceSeemBusy) {
  Rig rig({.mapping = Mapping::kOff}, {.blocks_to_deallocate = true});
  const Rig::Queue queue = rig.make_framework_queue();
  rig.cycle(kLarge, queue);
  rig.queues.submit(queue.handle, [] {});
  EXPECT_FALSE(rig.pool.core().would_block_to_trim());
}

TEST(DeviceEvents, SynchronizingFinishesEveryFreeSoFarAndNoLaterOne) {
  Rig rig;
  const Rig::Queue framework = rig.make_framework_queue();
  const Rig::Queue ordinary = rig.make_queue();
  for (const Rig::Queue& queue : {framework, ordinary}) {
    rig.queues.submit(queue.handle, [] {});
    rig.cycle(kLarge, queue);
  }
  rig.device.timelines().synchronize();
  EXPECT_EQ(rig.pool.stats().pending_bytes, 0U);
  for (const Rig::Queue& queue : {framework, ordinary}) rig.cycle(kLarge, queue);
  EXPECT_EQ(rig.pool.stats().pending_bytes, 2 * kLarge);
}

}  // namespace
}  // namespace streampool::engine
