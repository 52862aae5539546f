#include <fmt/core.h>
#include <gtest/gtest.h>

#include <string_view>

#include "test/busy/fixture.hpp"
#include "test/busy/handle_allocator.hpp"
#include "test/busy/overtaking.hpp"
#include "test/busy/queue_allocator.hpp"
#include "test/busy/unsafe_allocator.hpp"

namespace streampool::test {
namespace {

class BusyQueues : public Busy {
 protected:
  PoolStats expect_intact_with(std::string_view knobs) {
    QueueAllocator allocator(Pool(device(), knobs));
    expect_intact(allocator);
    return allocator.pool().stats();
  }

  void expect_intact_under_limit(std::string_view mapping) {
    // The constant is for pages and segments that are only partly live, which a small heap feels
    // most.
    const std::size_t limit = workload.live_bytes * 11 / 10 + (std::size_t{32} << 20);
    const PoolStats stats = expect_intact_with(fmt::format("limit={},mapping={}", limit, mapping));
    EXPECT_LE(stats.peak_reserved_bytes, limit);
  }
};

TEST_P(BusyQueues, KeepTheirBytesInMappedPages) { expect_intact_with("mapping=on"); }

TEST_P(BusyQueues, KeepTheirBytesInSegments) { expect_intact_with("mapping=off"); }

TEST_P(BusyQueues, KeepTheirBytesWhenDroppedWithWorkPending) {
  workload.drops_queues = true;
  expect_intact_with("mapping=on");
}

TEST_P(BusyQueues, KeepTheirBytesWhenThePoolInsertsWaits) {
  EXPECT_GT(expect_intact_with("max_pending=0,mapping=on").waits, 0U);
}

TEST_P(BusyQueues, FinishUnderALimitJustAboveTheLiveBytes) { expect_intact_under_limit("on"); }

TEST_P(BusyQueues, KeepTheirBytesWhenSegmentsMeetALimit) {
  may_run_out = true;  // The holes of several segments cannot be joined.
  expect_intact_under_limit("off");
}

using BusyRawStreams = Busy;

TEST_P(BusyRawStreams, KeepTheirBytesWhenDestroyedWithWorkPending) {
  workload.drops_queues = true;
  expect_intact(*make_handle_allocator(device(), Handles::kRaw));
}

using AnUnsafeAllocator = Busy;

TEST_P(AnUnsafeAllocator, FailsTheBusyTest) {
  UnsafeAllocator allocator{Pool(device())};
  EXPECT_GT(run(allocator).wrong_bytes, 0U);
}

TEST_P(AnUnsafeAllocator, LosesEveryScriptedRace) {
  for (const Release release : kReleases) {
    UnsafeAllocator allocator{Pool(device())};
    const std::uint64_t wrong_before = kernels->finish().wrong_bytes;
    const std::uint64_t checked = overtake(release, allocator, *kernels);
    // Half the checks are of overwritten blocks, in which a few bytes are right by chance.
    EXPECT_GT(kernels->finish().wrong_bytes - wrong_before, checked * 45 / 100)
        << "race " << static_cast<int>(release);
  }
}

const auto backends = testing::Values(Backend::host, Backend::cuda);
INSTANTIATE_TEST_SUITE_P(, BusyQueues, backends, Busy::name);
INSTANTIATE_TEST_SUITE_P(, BusyRawStreams, backends, Busy::name);
INSTANTIATE_TEST_SUITE_P(, AnUnsafeAllocator, backends, Busy::name);

}  // namespace
}  // namespace streampool::test
