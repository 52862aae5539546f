// Placement in one heap, with no pool around it.
#include "pool/heap/heap.hpp"

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>
#include <vector>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

constexpr Address kBase = 64 * kGiB;

class AHeap : public testing::Test {
 protected:
  AHeap() {
    heap.add_queue(a.timeline);
    heap.add_queue(b.timeline);
    heap.add_region({kBase, kGiB}, Zone::kMain, /*is_mapped=*/true);
    heap.give(heap.fill_gap({kBase, 16 * kMiB}), {});
  }
  void TearDown() override { heap.check_invariants(); }

  Range* take(std::size_t size, const Rig::Queue& queue, std::size_t alignment = kMinAlignment) {
    ReuseFilter filter(queue.timeline);
    Range* const range = heap.take_best_fit({size, alignment}, filter);
    return range != nullptr ? range
                            : heap.take_any_fit({size, alignment}, filter, Heap::Scope::kLargest);
  }
  void finish(const Rig::Queue& queue) {
    queue.timeline.synchronize();
    heap.settle(heap.merging());
  }

  Rig rig;
  const Rig::Queue a = rig.make_queue();
  const Rig::Queue b = rig.make_queue();
  Heap heap;
};

TEST_F(AHeap, CutsFromTheSmallestHoleThatFits) {
  Range* const large = take(4 * kMiB, a);
  take(kMiB, a);
  Range* const small = take(2 * kMiB, a);
  take(kMiB, a);
  heap.give(large, {});
  heap.give(small, {});
  EXPECT_EQ(take(kMiB, a)->address, kBase + (5 * kMiB));
  EXPECT_EQ(take(3 * kMiB, a)->address, kBase);
}

TEST_F(AHeap, KeepsTheSliverBeforeAnAlignedBlock) {
  take(kMinAlignment, a);
  EXPECT_EQ(take(kMiB, a, kMiB)->address, kBase + kMiB);
  EXPECT_EQ(take(kMiB - kMinAlignment, a)->address, kBase + kMinAlignment);
}

TEST_F(AHeap, GivesPendingMemoryToItsOwnQueueAtOnceAndToOthersOnceItIsFinished) {
  const Fence fence = a.timeline.now();
  heap.give(take(16 * kMiB, a), fence);
  EXPECT_EQ(take(kMiB, b), nullptr);
  ReuseFilter own(a.timeline);
  heap.give(heap.take_best_fit({kMiB}, own), fence);
  EXPECT_EQ(own.own().epoch, fence.epoch);
  finish(a);
  EXPECT_NE(take(16 * kMiB, b), nullptr);
}

TEST_F(AHeap, KeepsTwoQueuesPendingNeighboursApartUntilBothAreFinished) {
  Range* const first = take(8 * kMiB, a);
  Range* const second = take(8 * kMiB, b);
  heap.give(first, a.timeline.now());
  heap.give(second, b.timeline.now());
  EXPECT_EQ(heap.free_range_count(), 2U);
  EXPECT_EQ(heap.fenced_bytes(&a.timeline), 8 * kMiB);
  finish(a);
  finish(b);
  EXPECT_EQ(heap.free_range_count(), 1U);
}

TEST_F(AHeap, NarrowsAFenceToWhatWasFreedUnderIt) {
  heap.give(take(kMiB, a), a.timeline.now());
  EXPECT_EQ(heap.fenced_bytes(nullptr), 16 * kMiB);
  heap.narrow_fences();
  EXPECT_EQ(heap.fenced_bytes(nullptr), kMiB);
  EXPECT_EQ(take(15 * kMiB, b)->address, kBase + kMiB);
}

TEST_F(AHeap, CutsOneBlockAcrossReadyAndPendingRanges) {
  heap.settle(Heap::Merging::kExact);
  heap.give(take(kMiB, a), a.timeline.now());
  EXPECT_EQ(heap.free_range_count(), 2U);
  EXPECT_EQ(take(16 * kMiB, b), nullptr);
  EXPECT_EQ(take(16 * kMiB, a)->address, kBase);
}

TEST_F(AHeap, GrowsOnlyByWhatItsLastHoleLacks) {
  take(10 * kMiB, a);
  const auto growth = heap.plan_growth({8 * kMiB}, Zone::kMain, ReuseFilter(a.timeline));
  ASSERT_TRUE(growth);
  EXPECT_EQ(growth->gap.address, kBase + (16 * kMiB));
  EXPECT_EQ(growth->bytes, 2 * kMiB);
  EXPECT_FALSE(heap.plan_growth({2 * kGiB}, Zone::kMain, ReuseFilter(a.timeline)));
}

TEST_F(AHeap, BridgesTheGapsBetweenItsHoles) {
  std::vector<Range*> parts(8);
  for (Range*& part : parts) part = take(2 * kMiB, a);
  for (const std::size_t index : {0, 2, 4}) heap.give(parts[index], {});
  for (const std::size_t index : {1, 3}) heap.make_gap(parts[index]);
  const ReuseFilter filter(a.timeline);
  const Heap::Growth growth = heap.plan_bridge({10 * kMiB}, Zone::kMain, filter, kMinPage).value();
  EXPECT_EQ(growth.place, (Extent{kBase, 10 * kMiB}));
  EXPECT_EQ(growth.gap, (Extent{kBase + (2 * kMiB), 2 * kMiB}));
  EXPECT_EQ(growth.bytes, 2 * kMiB);
  EXPECT_EQ(growth.total_bytes, 4 * kMiB);
  // A live block is in the way of a larger one.
  EXPECT_EQ(heap.plan_bridge({11 * kMiB}, Zone::kMain, filter, kMinPage).value().place.address,
            kBase + (16 * kMiB));
}

TEST_F(AHeap, GrowsDownFromAHoleOnTheGranuleIfTheQueueMayTakeThatHole) {
  Range* const lower = take(8 * kMiB, a);
  Range* const hole = take(7 * kMiB, a);
  take(kMiB, a);
  heap.make_gap(lower);
  heap.give(hole, a.timeline.now());
  const auto gap_for = [&](const Rig::Queue& queue, std::size_t granule) {
    return heap.plan_bridge({9 * kMiB}, Zone::kMain, ReuseFilter(queue.timeline), granule)
        .value()
        .gap;
  };
  EXPECT_EQ(gap_for(b, kMinPage).address, kBase + (16 * kMiB));
  EXPECT_EQ(gap_for(a, 4 * kMiB), (Extent{kBase + (4 * kMiB), 4 * kMiB}));
  const Extent gap = gap_for(a, kMinPage);
  EXPECT_EQ(gap, (Extent{kBase + (6 * kMiB), 2 * kMiB}));
  heap.give(heap.fill_gap(gap), {});
  EXPECT_EQ(take(9 * kMiB, a)->address, gap.address);
  EXPECT_EQ(heap.plan_growth({6 * kMiB}, Zone::kMain, ReuseFilter(a.timeline)).value().gap,
            (Extent{kBase, 6 * kMiB}));
}

TEST_F(AHeap, GrowsEachZoneInItsOwnRegion) {
  const ReuseFilter filter(a.timeline);
  EXPECT_FALSE(heap.plan_growth({kMiB}, Zone::kMedium, filter));
  heap.add_region({2 * kBase, kGiB}, Zone::kMedium, /*is_mapped=*/true);
  EXPECT_EQ(heap.plan_growth({kMiB}, Zone::kMedium, filter).value().gap.address, 2 * kBase);
}

TEST_F(AHeap, OffersAWindowOnlyItsLargestHolesUnlessAskedForAll) {
  heap.give(heap.fill_gap({kBase + (16 * kMiB), 984 * kMiB}), {});
  std::vector<Range*> blocks(2000);
  for (Range*& block : blocks) block = take(512 * kKiB, a);
  for (std::size_t index = 0; index < blocks.size(); index += 4) heap.give(blocks[index], {});
  const ReuseFilter filter(a.timeline);
  EXPECT_EQ(heap.runs(4 * kMinPage, filter, Heap::Scope::kLargest).size(),
            policy::kRangesSearched + 4);
  EXPECT_EQ(heap.runs(4 * kMinPage, filter, Heap::Scope::kAll).size(), 500U);
}

TEST_F(AHeap, JoinsTheGapsThatATrimLeaves) {
  Range* const lower = take(8 * kMiB, a);
  heap.make_gap(take(8 * kMiB, a));
  heap.make_gap(lower);
  EXPECT_EQ(heap.backed_bytes(), 0U);
  EXPECT_EQ(heap.plan_growth({kGiB}, Zone::kMain, ReuseFilter(a.timeline)).value().gap,
            (Extent{kBase, kGiB}));
}

TEST_F(AHeap, EndsAsOneHoleAfterRandomWork) {
  std::mt19937 random(1);
  std::vector<Range*> taken;
  for (int step = 0; step < 3000; ++step) {
    const Rig::Queue& queue = random() % 2 == 0 ? a : b;
    if (Range* const range = take((1 + (random() % 4096)) * kMinAlignment, queue)) {
      for (const Range* other : taken) ASSERT_FALSE(other->extent().overlaps(range->extent()));
      taken.push_back(range);
    }
    if (!taken.empty() && random() % 3 != 0) {
      std::swap(taken[random() % taken.size()], taken.back());
      heap.give(taken.back(), queue.timeline.now());
      taken.pop_back();
    }
    if (random() % 20 == 0) finish(queue);
    if (random() % 20 == 0) heap.narrow_fences();
    heap.check_invariants();
  }
  for (Range* range : taken) heap.give(range, {});
  finish(a);
  finish(b);
  EXPECT_EQ(heap.free_range_count(), 1U);
  EXPECT_EQ(heap.free_bytes(), 16 * kMiB);
}

TEST_F(AHeap, NoticesADamagedRange) {
  Range* const hole = take(kMiB, a)->above;
  hole->size -= kMiB;
  EXPECT_THROW(heap.check_invariants(), std::logic_error);
  hole->size += kMiB;
}

}  // namespace
}  // namespace streampool::engine
