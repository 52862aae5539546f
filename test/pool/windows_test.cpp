// When pages are stitched, and what becomes of the windows.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

/// A pool with holes between live blocks.
struct Holes : Rig {
  /// Fills `total` bytes with blocks of `size`, and frees every other one.
  Holes(std::size_t size, std::size_t total, const Settings& settings = {},
        const sim::Hardware& hardware = {})
      : Rig(settings, hardware) {
    std::vector<Address> blocks(total / size);
    for (Address& block : blocks) block = allocate(size, queue);
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      index % 2 == 0 ? free(blocks[index], queue) : kept.push_back(blocks[index]);
    }
  }

  /// Whether the block's bytes are all mapped, and are none of another live block's.
  bool is_sound(Extent block, std::size_t kept_size) {
    auto taken = memory.physical(block);
    for (const Address other : kept) {
      for (const Extent extent : memory.physical({other, kept_size})) taken.push_back(extent);
    }
    std::ranges::sort(taken, {}, &Extent::address);
    return std::ranges::adjacent_find(taken, &Extent::overlaps) == taken.end();
  }

  const Queue queue = make_queue();
  std::vector<Address> kept;
};

TEST(Windows, ScatteredPagesAreStitchedAndTheWindowIsKept) {
  Holes rig(16 * kMiB, 256 * kMiB);
  const Address block = rig.cycle(128 * kMiB, rig.queue);
  EXPECT_EQ(rig.reserved(), 256 * kMiB);
  const Stats stitched = rig.pool.stats();
  EXPECT_EQ(stitched.stitches, 1U);

  rig.cycle(16 * kMiB, rig.queue);
  EXPECT_EQ(rig.cycle(120 * kMiB, rig.queue), block);
  EXPECT_EQ(rig.pool.stats().driver_calls, stitched.driver_calls);
}

TEST(Windows, ThePoolGrowsOnlyByWhatTheFreePagesLack) {
  Holes rig(16 * kMiB, 256 * kMiB);
  EXPECT_NE(rig.allocate(160 * kMiB, rig.queue), 0U);
  EXPECT_EQ(rig.reserved(), 288 * kMiB);
}

TEST(Windows, APoolGrowsByALittleRatherThanStitch) {
  Holes rig(4 * kMiB, 16 * kMiB);
  EXPECT_NE(rig.allocate(8 * kMiB, rig.queue), 0U);
  EXPECT_EQ(rig.pool.stats().stitches, 0U);
}

TEST(Windows, OneGrowsInPlaceForASlightlyLargerBlock) {
  Holes rig(16 * kMiB, 256 * kMiB);
  const Address block = rig.cycle(100 * kMiB, rig.queue);
  const std::uint64_t calls = rig.pool.stats().driver_calls;
  EXPECT_EQ(rig.allocate(110 * kMiB, rig.queue), block);
  EXPECT_LE(rig.pool.stats().driver_calls - calls, 2U);
  EXPECT_TRUE(rig.is_sound({block, 110 * kMiB}, 16 * kMiB));
}

TEST(Windows, OneThatOutgrowsItsAddressesIsReplaced) {
  Holes rig(16 * kMiB, 1024 * kMiB);
  for (std::size_t size = 41 * kMiB; size < 500 * kMiB; size += 3 * kMiB) {
    const Address block = rig.allocate(size, rig.queue);
    ASSERT_TRUE(rig.is_sound({block, size}, 16 * kMiB)) << size;
    rig.free(block, rig.queue);
  }
}

TEST(Windows, OneStartsAndEndsWithinPagesThatOtherBlocksShare) {
  Rig rig({.min_growth = 32 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  rig.cycle(128 * kMiB, queue);
  // The holes are the second half of the first page and the first half of the last.
  std::vector<Address> blocks;
  for (const std::size_t size : {16U, 16U, 64U, 16U, 16U}) {
    blocks.push_back(rig.allocate(size * kMiB, queue));
  }
  rig.free(blocks[1], queue);
  rig.free(blocks[3], queue);
  rig.pool.set_limit(128 * kMiB);
  const Address block = rig.allocate(32 * kMiB, queue);
  ASSERT_NE(block, 0U);
  EXPECT_EQ(rig.memory.physical({block, 16 * kMiB}), rig.memory.physical({blocks[1], 16 * kMiB}));
  EXPECT_EQ(rig.memory.physical({block + (16 * kMiB), 16 * kMiB}),
            rig.memory.physical({blocks[3], 16 * kMiB}));
}

// Its last piece is mapped to the end of its page, and so would reach the first piece again.
TEST(Windows, NoneStartsAndEndsInOnePage) {
  Rig rig({.min_growth = 32 * kMiB});
  const Rig::Queue queue = rig.make_queue();
  rig.cycle(32 * kMiB, queue);
  rig.pool.set_limit(32 * kMiB);
  const Address lower = rig.allocate(12 * kMiB, queue);
  rig.allocate(8 * kMiB, queue);
  rig.free(lower, queue);
  EXPECT_EQ(rig.allocate(20 * kMiB, queue), 0U);
}

TEST(Windows, NoneGrowsByAPageThatEndsBeyondItsAddresses) {
  Holes rig(16 * kMiB, 128 * kMiB, {.min_growth = 16 * kMiB}, {.largest_reservation = 160 * kMiB});
  for (std::size_t size = 40 * kMiB; size < 160 * kMiB; size += 7 * kMiB) {
    const Address block = rig.allocate(size, rig.queue);
    ASSERT_TRUE(rig.is_sound({block, size}, 16 * kMiB)) << size;
    rig.free(block, rig.queue);
  }
}

TEST(Windows, TrimTakesTheUnusedEndOfALiveWindow) {
  Holes rig(16 * kMiB, 256 * kMiB);
  const Address window = rig.cycle(128 * kMiB, rig.queue);
  ASSERT_EQ(rig.allocate(48 * kMiB, rig.queue), window);
  EXPECT_EQ(rig.trim(), 80 * kMiB);
  EXPECT_NO_THROW(rig.memory.physical({window, 48 * kMiB}));
  EXPECT_ANY_THROW(rig.memory.physical({window, 50 * kMiB}));
}

TEST(Windows, ALiveOneSplitsIntoPartsThatGoBackOneByOne) {
  Holes rig(16 * kMiB, 256 * kMiB);
  const Address block = rig.allocate(128 * kMiB, rig.queue);
  AllocatorStack& stack = rig.pool.stack();
  const Extent middle = stack.whole_pages_of(block, {block + (15 * kMiB), 98 * kMiB});
  ASSERT_EQ(middle, (Extent{block + (16 * kMiB), 96 * kMiB}));
  ASSERT_TRUE(stack.split(block, middle.address) && stack.split(middle.address, middle.end()));
  rig.free(middle.address, rig.queue);
  rig.free(block, rig.queue);
  EXPECT_EQ(rig.trim(), 112 * kMiB);
  EXPECT_TRUE(rig.is_sound({middle.end(), 16 * kMiB}, 16 * kMiB));

  const std::size_t addresses = rig.memory.address_bytes();
  rig.free(middle.end(), rig.queue);
  EXPECT_EQ(rig.trim(), 16 * kMiB);
  EXPECT_EQ(addresses - rig.memory.address_bytes(), policy::kWindowGrowth * 128 * kMiB);
}

/// Each size needs other holes than the last, so no window serves twice.
void stitch_in_vain(Holes& rig, std::size_t rounds) {
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::size_t index = round * 7 % rig.kept.size();
    const Address moved = rig.allocate(16 * kMiB, rig.queue);
    rig.free(std::exchange(rig.kept[index], moved), rig.queue);
    ASSERT_NE(rig.cycle((400 * kMiB) + (round * kKiB), rig.queue), 0U);
  }
}

TEST(Windows, ThoseThatNeverServeAgainGiveWayToGrowth) {
  Holes rig(16 * kMiB, kGiB);
  stitch_in_vain(rig, 300);
  EXPECT_LT(rig.pool.stats().driver_calls, 4000U);
}

TEST(Windows, WithNoRoomTheyAreMadeWhateverTheyCostAndTheirAddressesLevelOff) {
  Holes rig(16 * kMiB, kGiB, {.limit = kGiB});
  const std::size_t regions = rig.memory.address_bytes();
  stitch_in_vain(rig, 300);
  EXPECT_GT(rig.pool.stats().driver_calls, 10'000U);
  EXPECT_LE(rig.memory.address_bytes() - regions,
            policy::kWindowGrowth * (policy::kWindowBytesPerReservedByte + 1) * kGiB);
}

TEST(Windows, ASmallerReservationServesWhenALargeOneIsRefused) {
  Holes rig(64 * kMiB, 3 * kGiB, {}, {.largest_reservation = kGiB});
  const std::size_t reserved = rig.reserved();
  EXPECT_NE(rig.allocate(900 * kMiB, rig.queue), 0U);
  EXPECT_EQ(rig.reserved(), reserved);
  EXPECT_NE(rig.allocate(2 * kGiB, rig.queue), 0U);
}

}  // namespace
}  // namespace streampool::engine
