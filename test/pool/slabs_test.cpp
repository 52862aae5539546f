// Buckets and slabs, with no pool around them.
#include "pool/heap/slabs.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <set>
#include <stdexcept>

#include "pool/heap/block_map.hpp"
#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

TEST(Buckets, RoundUpByAnEighthAtMostAndKeepAlignment) {
  for (std::size_t size = kMinAlignment; size <= kMaxSmallSize; size += kMinAlignment) {
    const std::size_t rounded = kBuckets[bucket_of(size)].size;
    EXPECT_GE(rounded, size);
    EXPECT_LE(rounded, size + (size / 8));
    EXPECT_EQ(rounded % (size & -size), 0U) << size;
  }
}

class SomeSlabs : public testing::Test {
 protected:
  /// Its slab has eight slots.
  static constexpr std::size_t kSize = 4 * kKiB;

  void TearDown() override { slabs.check_invariants(); }

  Extent add(BucketIndex of, Zone zone = Zone::kSlabs, Fence fence = {}) {
    // Addresses that no memory has.
    const Address address = (Address{1} << 60) + (ranges.size() * kMiB);
    Range& range = ranges.emplace_back(Range{.address = address,
                                             .size = kBuckets[of].slab_size,
                                             .state = Range::State::kTaken,
                                             .zone = zone});
    BlockMap::prepare(range.extent());
    std::unique_ptr<Slab> slab = Slabs::make(of, rig.pool);
    slabs.add(std::move(slab), &range, fence);
    return range.extent();
  }
  Block* take(std::size_t count, const Rig::Queue& queue, std::size_t max_slabs = 100) {
    ReuseFilter filter(queue.timeline);
    return slabs.take(bucket, count, filter, max_slabs);
  }

  const BucketIndex bucket = bucket_of(kSize);
  Rig rig;
  const Rig::Queue a = rig.make_queue();
  const Rig::Queue b = rig.make_queue();
  std::deque<Range> ranges;
  Slabs slabs;
};

TEST_F(SomeSlabs, OfEveryBucketHaveSlotsThatTheMapFindsFromAnyByte) {
  for (BucketIndex each = 0; each < kBucketCount; ++each) {
    const Extent slab = add(each);
    ReuseFilter filter(a.timeline);
    std::set<Address> starts;
    for (Block* slot = slabs.take(each, kMaxSlabSlots, filter, 1); slot != nullptr;
         slot = slot->next) {
      starts.insert(slot->address);
      EXPECT_EQ(BlockMap::find(slot->address), slot);
      EXPECT_EQ(BlockMap::find(slot->extent().end() - 1), slot);
      EXPECT_LE(slot->extent().end(), slab.end());
    }
    EXPECT_EQ(starts.size(), slab.size / kBuckets[each].size);
  }
}

TEST_F(SomeSlabs, GiveOutEachSlotOnce) {
  add(bucket);
  EXPECT_NE(take(5, a), nullptr);
  EXPECT_EQ(slabs.free_bytes(bucket), 3 * kSize);
  Block* const last = take(5, a);
  EXPECT_EQ(take(1, a), nullptr);
  slabs.put(*last);
  EXPECT_EQ(take(5, a), last);
}

TEST_F(SomeSlabs, AwaitTheQueueThatLastFreedASlot) {
  add(bucket);
  Block* const first = take(2, a);
  Block* const second = first->next;
  first->fence = a.timeline.now();
  slabs.put(*first);
  EXPECT_EQ(take(1, b), nullptr);
  second->fence = b.timeline.now();
  EXPECT_FALSE(Slabs::can_put(*second));
  a.timeline.synchronize();
  EXPECT_TRUE(Slabs::can_put(*second));
  EXPECT_EQ(take(1, b), first);
}

TEST_F(SomeSlabs, ThatAwaitAnotherQueueAreSkippedOnlySoOften) {
  const Extent ready = add(bucket);
  for (int count = 0; count < 3; ++count) add(bucket, Zone::kSlabs, a.timeline.now());
  EXPECT_EQ(take(1, b, /*max_slabs=*/2), nullptr);
  // The next search goes on where that one stopped.
  EXPECT_EQ(take(1, b, /*max_slabs=*/2)->address, ready.address);
}

TEST_F(SomeSlabs, StayWhenEmptyOnlyInTheirOwnZone) {
  const Extent own = add(bucket, Zone::kSlabs);
  EXPECT_EQ(slabs.put(*take(1, a)), nullptr);
  const Extent guest = add(bucket, Zone::kMain);
  EXPECT_NE(slabs.put(*take(1, a)), nullptr);
  EXPECT_EQ(BlockMap::find(guest.address), nullptr);

  Extent dismantled;
  slabs.dismantle_empty([&](const Slab& slab) { dismantled = slab.extent; });
  EXPECT_EQ(dismantled, own);
}

TEST_F(SomeSlabs, NoticeAWrongCount) {
  add(bucket);
  Slab& slab = *take(1, a)->slab;
  ++slab.free_count;
  EXPECT_THROW(slabs.check_invariants(), std::logic_error);
  --slab.free_count;
}

}  // namespace
}  // namespace streampool::engine
