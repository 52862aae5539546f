// How idle memory of one size comes to serve another.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

std::vector<Address> fill(Rig& rig, const Rig::Queue& queue, std::size_t size, std::size_t total) {
  std::vector<Address> blocks(total / size);
  for (Address& block : blocks) block = rig.pool.allocate(size, kMinAlignment, queue.timeline);
  return blocks;
}

/// Frees all but every `stride`th, and returns those.
std::vector<Address> thin_out(Rig& rig, const Rig::Queue& queue, const std::vector<Address>& blocks,
                              std::size_t stride) {
  std::vector<Address> kept;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    index % stride == 0 ? kept.push_back(blocks[index]) : rig.free(blocks[index], queue);
  }
  return kept;
}

class Zones : public testing::Test {
 protected:
  Rig rig;
  const Rig::Queue queue = rig.make_queue();
};

TEST_F(Zones, PagesOfSmallBlocksServeALargeOne) {
  for (const std::size_t size : {16 * kKiB, 512 * kKiB}) {
    Rig fresh;
    const Rig::Queue on = fresh.make_queue();
    thin_out(fresh, on, fill(fresh, on, size, 256 * kMiB), 32 * kMiB / size);
    const std::size_t reserved = fresh.reserved();
    EXPECT_NE(fresh.allocate(200 * kMiB, on), 0U);
    EXPECT_EQ(fresh.reserved(), reserved) << size;
  }
}

TEST_F(Zones, PagesThatWorkMayStillUseAreNotMoved) {
  const Address large = rig.allocate(kGiB, queue);
  const auto gate = rig.stall(queue.handle);
  rig.free(large, queue);
  fill(rig, queue, kMiB, 256 * kMiB);
  EXPECT_NO_THROW(rig.memory.physical({large, kGiB}));
  *gate = true;
  rig.run_all();
  fill(rig, queue, kMiB, 256 * kMiB);
  EXPECT_LE(rig.reserved(), kGiB + (256 * kMiB));
}

TEST_F(Zones, InAFullPoolSmallBlocksTakeLargePagesOnlyWhileThoseCannotMove) {
  rig.pool.set_limit(kGiB);
  const Address large = rig.allocate(kGiB, queue);
  const auto gate = rig.stall(queue.handle);
  rig.free(large, queue);
  EXPECT_TRUE((Extent{large, kGiB}.contains(rig.allocate(kMiB, queue))));
  *gate = true;
  rig.run_all();
  EXPECT_FALSE((Extent{large, kGiB}.contains(fill(rig, queue, kMiB, 64 * kMiB).back())));
}

TEST_F(Zones, InASmallPoolCachedSubpageBlocksServeAnotherQueuesLargeOne) {
  const Rig::Queue other = rig.make_queue();
  for (int step = 0; step < 40; ++step) {
    for (const Address block : fill(rig, queue, 2000 * kKiB, 14 * kMiB)) rig.free(block, queue);
    rig.run_all();
    rig.cycle(12 * kMiB, other);
    rig.run_all();
  }
  EXPECT_LE(rig.reserved(), 16 * kMiB);
}

/// `queue` has a subpage block in its cache, in a pool that `other` has made large.
class SparedBlocks : public Zones {
 protected:
  /// No two share a page.
  static constexpr std::size_t kSubpage = 1536 * kKiB;
  static constexpr std::size_t kLarge = 16 * kMiB;

  const Rig::Queue other = rig.make_queue();
  const Address cached = rig.cycle(kSubpage, queue);
  const Address bulk = rig.allocate(4 * kGiB, other);

  void SetUp() override {
    ASSERT_NE(rig.allocate(kLarge, other), 0U);
    ASSERT_EQ(rig.cycle(kSubpage, queue), cached);
    rig.run_all();
  }
};

TEST_F(SparedBlocks, StayInTheirCacheWhileThePoolGrows) {
  const std::uint64_t hits = rig.pool.stats().hits;
  for (int round = 0; round < 100; ++round) {
    ASSERT_NE(rig.allocate(kLarge, other), 0U);
    rig.cycle(kSubpage, queue);
  }
  EXPECT_EQ(rig.pool.stats().hits - hits, 100U);
}

TEST_F(SparedBlocks, DoNotHideALargerOne) {
  const Address larger = rig.cycle(kLarge, queue);
  rig.run_all();
  EXPECT_EQ(rig.allocate(kLarge, other), larger);
}

TEST_F(SparedBlocks, DoNotIncludeOneThatSpilledIntoTheMainHeap) {
  ASSERT_EQ(rig.allocate(kSubpage, queue), cached);
  rig.free(bulk, queue);
  rig.pool.core().central().set_spill(policy::Spill::always());
  rig.cycle(kLarge, queue);
  ASSERT_TRUE((Extent{bulk, 4 * kGiB}.contains(rig.cycle(kSubpage, queue))));
  rig.run_all();
  ASSERT_NE(rig.allocate(4 * kGiB, other), 0U);
  EXPECT_FALSE(rig.pool.core().cache_of(queue.timeline).may_hold_large());
}

TEST_F(SparedBlocks, ServeAnotherQueuesSubpageBlock) {
  EXPECT_EQ(rig.allocate(kSubpage, other), cached);
}

TEST_F(SparedBlocks, AreGivenUpOnceQueuesMayWait) {
  rig.pool.core().monitor().set_max_pending(0);
  ASSERT_NE(rig.allocate(kGiB, other), 0U);
  EXPECT_FALSE(rig.pool.core().cache_of(queue.timeline).may_hold_large());
}

TEST_F(SparedBlocks, GiveTheirPageToAFullPool) {
  rig.pool.set_limit(rig.reserved());
  EXPECT_NE(rig.allocate(rig.reserved() - (4 * kGiB) - kLarge, other), 0U);
}

TEST_F(Zones, SparseSlabsServeOtherSizesAndTheirBlocksStayFindable) {
  const std::vector<Address> kept = thin_out(rig, queue, fill(rig, queue, kKiB, 16 * kMiB), 32);
  const std::vector<Address> later = fill(rig, queue, 3 * kKiB, 12 * kMiB);
  EXPECT_EQ(rig.reserved(), 16 * kMiB);
  for (const Address block : kept) {
    ASSERT_EQ(rig.pool.find_block(block + kKiB - 1), (Extent{block, kKiB}));
  }
  for (const Address block : later) {
    ASSERT_EQ(rig.pool.find_block(block + (3 * kKiB) - 1), (Extent{block, 3 * kKiB}));
  }
  std::size_t listed = 0;
  for (const HeapSnapshot::Item& item : rig.pool.snapshot().items) listed += item.extent.size;
  EXPECT_EQ(listed, rig.reserved());

  for (const auto& blocks : {kept, later}) {
    for (const Address block : blocks) rig.free(block, queue);
  }
  EXPECT_ANY_THROW(rig.free(kept[5], queue));
  EXPECT_EQ(rig.trim(), 16 * kMiB);
}

TEST_F(Zones, ADissolvedSlabKeepsItsFence) {
  const std::vector<Address> blocks = fill(rig, queue, kKiB, 16 * kMiB);
  rig.stall(queue.handle);
  thin_out(rig, queue, blocks, 32);
  const Extent pending{blocks.front(), 16 * kMiB};
  for (const Address block : fill(rig, rig.make_queue(), 3 * kKiB, 6 * kMiB)) {
    ASSERT_FALSE(pending.contains(block));
  }
}

TEST_F(Zones, LooseBlocksAreAlignedAsSlotsAre) {
  thin_out(rig, queue, fill(rig, queue, 768, 16 * kMiB), 32);
  for (const Address block : fill(rig, queue, 4 * kKiB, 8 * kMiB)) {
    ASSERT_EQ(block % (4 * kKiB), 0U);
  }
  EXPECT_LE(rig.reserved(), 18 * kMiB);
}

TEST(SlabZone, HasNoLooseBlocksInASegmentThatSharesItsEntriesOfTheBlockMap) {
  Rig rig;
  const Rig::Queue queue = rig.make_queue();
  const Extent segment{(Address{1} << 60) + (16 * kKiB), 64 * kKiB};
  BlockMap::prepare(segment);
  Arena arena(rig.pool, 1);
  arena.add_queue(queue.timeline);
  arena.add_region(segment, Zone::kSlabs, /*is_mapped=*/false);
  arena.heaps().give(arena.heaps()[Zone::kSlabs].fill_gap(segment), {});
  ReuseFilter filter(queue.timeline);
  std::size_t count = 0;
  while (arena.take({4 * kKiB, kMinAlignment}, filter, Arena::Effort::kExhaustive) != nullptr)
    ++count;
  EXPECT_EQ(count, 8U);
}

TEST(Growth, ThatCannotFitIsRefusedWithNothingMapped) {
  Rig rig({}, {.memory_bytes = 4 * kGiB});
  const Rig::Queue queue = rig.make_queue();
  ASSERT_NE(rig.allocate(2 * kGiB, queue), 0U);
  const std::uint64_t calls = rig.pool.stats().driver_calls;
  EXPECT_EQ(rig.allocate(3 * kGiB, queue), 0U);
  EXPECT_LE(rig.pool.stats().driver_calls - calls, 1U);
}

class PinnedPool : public testing::Test {
 protected:
  void upload(std::size_t size) {
    pool.deallocate(pool.allocate(size, kMinAlignment, queue.timeline), queue.timeline);
  }

  Rig rig{{}, {.blocks_to_deallocate = true}};
  const Rig::Queue queue = rig.make_queue();
  Pool& pool = rig.pools.emplace_back(PoolContext{.device = rig.device, .kind = MemoryKind::kHost},
                                      Settings{});
};

TEST_F(PinnedPool, GivesUpSegmentsThatItHasOutgrown) {
  for (std::size_t size = 6 * kMiB; size <= 200 * kMiB; size += 2 * kMiB) upload(size);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 256 * kMiB);
  EXPECT_LE(pool.stats().driver_calls, 14U);
}

// Giving one back would wait for that work, which may await this thread.
TEST_F(PinnedPool, KeepsThemWhileAnyQueueIsBusy) {
  rig.stall(rig.queues.create_queue());
  for (std::size_t size = 6 * kMiB; size <= 200 * kMiB; size += 2 * kMiB) upload(size);
  EXPECT_GT(pool.stats().reserved_bytes, 256 * kMiB);
  EXPECT_LE(pool.stats().reserved_bytes, 512 * kMiB);
}

TEST_F(PinnedPool, ABlockThatStaysDoesNotKeepAFarLargerSegment) {
  for (const std::size_t size : {3 * kMiB, 11 * kMiB, 200 * kMiB}) {
    for (const bool is_beside_live_block : {false, true}) {
      upload(kGiB);
      const Address large =
          is_beside_live_block ? pool.allocate(600 * kMiB, kMinAlignment, queue.timeline) : 0;
      const Address kept = pool.allocate(size, kMinAlignment, queue.timeline);
      if (large != 0) pool.deallocate(large, queue.timeline);
      queue.timeline.synchronize();
      pool.trim(kUnlimited);
      EXPECT_EQ(pool.stats().reserved_bytes, round_up(size, kMinPage));
      pool.deallocate(kept, queue.timeline);
      queue.timeline.synchronize();
      pool.trim(kUnlimited);
    }
  }
}

TEST_F(PinnedPool, LargeAndSmallUploadsInTurnSettle) {
  const auto step = [&] {
    for (const std::size_t size : {kGiB, 3 * kMiB, 40 * kMiB, 700 * kMiB}) upload(size);
  };
  step();
  step();
  const std::uint64_t calls = pool.stats().driver_calls;
  for (int count = 0; count < 5; ++count) step();
  EXPECT_EQ(pool.stats().driver_calls, calls);
  EXPECT_LE(pool.stats().peak_reserved_bytes, kGiB + (68 * kMiB));
}

TEST_F(PinnedPool, RisingUploadsBesideALargeIdleSegmentStayBounded) {
  upload(kGiB);
  for (std::size_t size = 6 * kMiB; size <= 200 * kMiB; size += 2 * kMiB) upload(size);
  EXPECT_LE(pool.stats().peak_reserved_bytes, kGiB + (256 * kMiB));
}

TEST_F(PinnedPool, AtItsLimitAnySegmentTakesAnyBlock) {
  pool.set_limit(256 * kMiB);
  upload(256 * kMiB);
  const std::uint64_t calls = pool.stats().driver_calls;
  for (int count = 0; count < 64; ++count) {
    ASSERT_NE(pool.allocate(4 * kMiB, kMinAlignment, queue.timeline), 0U);
  }
  EXPECT_EQ(pool.stats().driver_calls, calls);
}

TEST_F(PinnedPool, ItsInitialSizeTakesAnyBlock) {
  Pool& reserved =
      rig.pools.emplace_back(PoolContext{.device = rig.device, .kind = MemoryKind::kHost},
                             Settings{.initial_size = 256 * kMiB});
  ASSERT_TRUE(reserved.core().take_initial_size());
  ASSERT_NE(reserved.allocate(3 * kMiB, kMinAlignment, queue.timeline), 0U);
  EXPECT_EQ(reserved.stats().reserved_bytes, 256 * kMiB);
}

}  // namespace
}  // namespace streampool::engine
