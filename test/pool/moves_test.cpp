// Idle pages on a device that maps each page at one address at a time.
#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kHole = 64 * kMiB;
constexpr std::size_t kKept = 12 * kMiB;

/// Four large blocks, each below a smaller one.
class Scattered : public Rig {
 public:
  explicit Scattered(const Settings& settings = {},
                     const sim::Hardware& hardware = {.maps_twice = false})
      : Rig(settings, hardware) {
    for (int count = 0; count < 4; ++count) {
      large.push_back(allocate(kHole, queue));
      kept.push_back(allocate(kKept, queue));
    }
    memory.on_unmap([this](Extent pages) { unmapped.push_back(pages); });
  }
  Scattered(const Scattered&) = delete;
  Scattered& operator=(const Scattered&) = delete;
  ~Scattered() { memory.on_unmap({}); }

  void free_large() {
    for (const Address block : large) free(block, queue);
  }
  [[nodiscard]] std::size_t unmapped_bytes() const {
    std::size_t bytes = 0;
    for (const Extent pages : unmapped) bytes += pages.size;
    return bytes;
  }
  std::uint64_t moves() { return pool.core().mapper().moves(); }

  static constexpr std::size_t kBytes = 4 * (kHole + kKept);
  const Queue queue = make_queue();
  std::vector<Address> large;
  std::vector<Address> kept;
  std::vector<Extent> unmapped;
};

TEST(Moves, ScatteredHolesServeALargerBlock) {
  Scattered rig;
  rig.free_large();
  ASSERT_NE(rig.allocate(4 * kHole, rig.queue), 0U);
  EXPECT_EQ(rig.moves(), 1U);
  EXPECT_EQ(rig.pool.stats().stitches, 0U);
  EXPECT_LE(rig.pool.stats().peak_reserved_bytes, Scattered::kBytes + policy::kMinSlack);
}

TEST(Moves, NoneIsMadeWhereAWindowCanBeOrWhereThereAreNoPages) {
  for (const bool can_map : {true, false}) {
    Scattered rig({}, {.can_map = can_map, .maps_twice = can_map});
    rig.free_large();
    ASSERT_NE(rig.allocate(4 * kHole, rig.queue), 0U);
    EXPECT_EQ(rig.unmapped_bytes(), 0U);
  }
}

TEST(Moves, APoolWithinItsSlackGrowsInstead) {
  Scattered rig;
  rig.free(rig.kept[0], rig.queue);
  ASSERT_NE(rig.allocate(2 * kKept, rig.queue), 0U);
  EXPECT_EQ(rig.unmapped_bytes(), 0U);
}

TEST(Moves, TheHoleBesideTheNewPagesKeepsItsOwn) {
  Scattered rig;
  rig.free_large();
  rig.free(rig.kept[3], rig.queue);
  EXPECT_EQ(rig.allocate(2 * kHole, rig.queue), rig.large[3]);
  EXPECT_EQ(rig.moves(), 1U);
  EXPECT_LE(rig.unmapped_bytes(), kHole - kKept);
  for (const Extent pages : rig.unmapped) EXPECT_LE(pages.end(), rig.large[3]);
}

TEST(Moves, ABlockLiesAcrossAGapThatAnEarlierMoveLeft) {
  Scattered rig;
  rig.free(rig.large[1], rig.queue);
  ASSERT_NE(rig.allocate(2 * kHole, rig.queue), 0U);
  ASSERT_EQ(rig.moves(), 1U);
  for (const Address block : {rig.large[0], rig.kept[0], rig.kept[1], rig.large[2]})
    rig.free(block, rig.queue);
  EXPECT_EQ(rig.allocate((3 * kHole) + (2 * kKept), rig.queue), rig.large[0]);
}

TEST(Moves, APageUnderPendingWorkStaysAndNoQueueWaits) {
  for (const bool is_own_work : {true, false}) {
    Scattered rig;
    const Rig::Queue other = rig.make_queue();
    const Rig::Queue& busy = is_own_work ? rig.queue : other;
    rig.free(rig.large[0], rig.queue);
    rig.free(rig.large[1], rig.queue);
    rig.free(rig.large[2], rig.queue);
    rig.queue.timeline.synchronize();
    rig.stall(busy.handle);
    rig.free(rig.large[3], busy);
    ASSERT_NE(rig.allocate(4 * kHole, rig.queue), 0U);
    EXPECT_EQ(rig.unmapped_bytes(), 3 * kHole);
    for (const Extent pages : rig.unmapped) EXPECT_LE(pages.end(), rig.large[3]);
    EXPECT_EQ(rig.pool.stats().waits, 0U);
  }
}

TEST(Moves, TheSideZonesPagesGoLast) {
  Scattered rig;
  std::vector<Address> small(64);
  for (Address& block : small) block = rig.allocate(kMiB, rig.queue);
  for (const Address block : small) rig.free(block, rig.queue);
  rig.free_large();
  const std::size_t before = rig.reserved();
  ASSERT_NE(rig.allocate(2 * kHole, rig.queue), 0U);
  for (const Extent pages : rig.unmapped)
    EXPECT_TRUE(pages.address >= rig.large[0] && pages.end() <= rig.kept[3]);
  ASSERT_NE(rig.allocate(3 * kHole, rig.queue), 0U);
  EXPECT_LE(rig.reserved(), before + policy::kMinSlack);
}

// The queue's work ends at the host's first pause.
TEST(Moves, TheHostGivesWorkAMomentToEndUnlessItMayNotWait) {
  for (const auto max_wait : {0s, 5s}) {
    Scattered rig({.max_wait = max_wait}, {.maps_twice = false, .time_to_create = 50us});
    rig.queues.submit(rig.queue.handle, [] {});
    rig.free_large();
    ASSERT_NE(rig.allocate(4 * kHole, rig.queue), 0U);
    EXPECT_EQ(rig.moves(), max_wait == 0s ? 0U : 1U);
  }
}

TEST(Moves, AHoleThatFitsOnceItsWorkHasEndedIsTakenWhereItLies) {
  Scattered rig({.limit = Scattered::kBytes}, {.maps_twice = false, .time_to_create = 50us});
  const Rig::Queue other = rig.make_queue();
  rig.queues.submit(rig.queue.handle, [] {});
  rig.free(rig.large[0], rig.queue);
  EXPECT_EQ(rig.allocate(kHole, other), rig.large[0]);
  EXPECT_EQ(rig.unmapped_bytes(), 0U);
}

TEST(Moves, AStalledQueueHoldsTheHostUpForOnlyThatMoment) {
  const auto time_to_allocate = [](std::chrono::nanoseconds max_wait) {
    Scattered rig({.max_wait = max_wait}, {.maps_twice = false, .time_to_create = 50us});
    rig.stall(rig.queue.handle);
    rig.free_large();
    const std::chrono::nanoseconds start = rig.queues.now();
    EXPECT_NE(rig.allocate(4 * kHole, rig.queue), 0U);
    return rig.queues.now() - start;
  };
  EXPECT_LE(time_to_allocate(5s), time_to_allocate(0s) + policy::kIdleProbeTime);
}

TEST(Moves, AtALimitOnlyWhatTheBlockLacksIsMoved) {
  Scattered rig({.limit = Scattered::kBytes});
  rig.free_large();
  rig.free(rig.kept[3], rig.queue);
  EXPECT_EQ(rig.allocate(2 * kHole, rig.queue), rig.large[3]);
  EXPECT_EQ(rig.unmapped_bytes(), kHole - kKept);
}

TEST(Moves, ARequestThatCannotFitMovesNothing) {
  Scattered rig({.limit = Scattered::kBytes});
  rig.free_large();
  EXPECT_EQ(rig.allocate((4 * kHole) + kMinPage, rig.queue), 0U);
  EXPECT_EQ(rig.unmapped_bytes(), 0U);
}

}  // namespace
}  // namespace streampool::engine
