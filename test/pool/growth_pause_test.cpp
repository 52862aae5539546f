// How long the host polls before a pool grows, on the simulated clock.
#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <vector>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;

constexpr std::size_t kSize = 64 * kMiB;
constexpr int kPendingBlocks = 64;

class BeforeGrowing : public testing::Test {
 protected:
  /// Leaves memory pending on the producer. It finishes with a block every `interval`, up to
  /// `finishing` of them.
  void pile_up(nanoseconds interval, int finishing) {
    rig.cycle(kMiB, consumer);
    std::vector<Address> blocks;
    const nanoseconds before = rig.queues.now();
    for (int count = 0; count < kPendingBlocks; ++count) {
      blocks.push_back(rig.allocate(kSize, producer));
      // So that the blocks do not merge.
      rig.allocate(kSize / 16, producer);
    }
    growth = (rig.queues.now() - before) / kPendingBlocks;
    nanoseconds due = rig.queues.now();
    for (const Address block : blocks) {
      due = finishing-- > 0 ? due + interval : nanoseconds::max();
      rig.queues.submit_gate(producer.handle, [this, due] { return rig.queues.now() >= due; });
      rig.free(block, producer);
    }
  }

  nanoseconds time_to_allocate(int count) {
    const nanoseconds start = rig.queues.now();
    for (; count > 0; --count) EXPECT_NE(rig.allocate(kSize, consumer), 0U);
    return rig.queues.now() - start;
  }

  Rig rig{{}, {.time_to_create = milliseconds(8)}};
  const Rig::Queue producer = rig.make_queue();
  const Rig::Queue consumer = rig.make_queue();
  /// For one block.
  nanoseconds growth{};
};

TEST_F(BeforeGrowing, TheHostKeepsPaceWithMemoryThatReturns) {
  pile_up(milliseconds(5), kPendingBlocks);
  const std::size_t reserved = rig.reserved();
  time_to_allocate(16);
  EXPECT_LE(rig.reserved(), reserved + (4 * kSize));
  EXPECT_EQ(rig.pool.stats().waits, 0U);
}

TEST_F(BeforeGrowing, AStalledQueueCostsAboutAsMuchAsGrowing) {
  pile_up({}, 0);
  EXPECT_LE(time_to_allocate(16), 16 * 2 * growth);
}

TEST_F(BeforeGrowing, AQueueThatStallsLaterCostsLittleMore) {
  pile_up(milliseconds(1), 4);
  EXPECT_LE(time_to_allocate(16), (16 * 2 * growth) + milliseconds(20));
}

}  // namespace
}  // namespace streampool::engine
