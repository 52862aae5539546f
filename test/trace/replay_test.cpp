#include "src/trace/replay.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "src/trace/measure.hpp"
#include "src/trace/reader.hpp"
#include "src/trace/simulation.hpp"
#include "streampool/streampool.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::trace {
namespace {

using testing::ElementsAre;
using testing::Return;

struct MockAllocator {
  MOCK_METHOD(void*, allocate, (std::size_t bytes, std::size_t queue));
  MOCK_METHOD(void, deallocate, (void* block, std::size_t bytes, std::size_t queue, bool crosses));
};

Trace two_queue_trace() {
  return read_trace(
      test::scratch_file("op,id,bytes,queue\nalloc,5,10,3\nalloc,6,20,9\nfree,5,10,9\n"));
}

TEST(Replay, RunsFourPassesAndFreesLeftoversAfterEach) {
  std::array<char, 2> blocks{};
  testing::StrictMock<MockAllocator> allocator;
  testing::MockFunction<void(int)> after_pass;
  const testing::InSequence in_order;
  for (int pass = 1; pass <= 4; ++pass) {
    EXPECT_CALL(allocator, allocate(10, 0)).WillOnce(Return(&blocks.front()));
    EXPECT_CALL(allocator, allocate(20, 1)).WillOnce(Return(&blocks.back()));
    EXPECT_CALL(allocator, deallocate(&blocks.front(), 10, 1, true));
    EXPECT_CALL(allocator, deallocate(&blocks.back(), 20, 1, false));
    EXPECT_CALL(after_pass, Call(pass));
  }
  replay(two_queue_trace(), allocator, {}, after_pass.AsStdFunction());
}

TEST(Replay, LeavesThePoolEmptyAndTheQueuesIdleBetweenPasses) {
  const Device device(Backend::sim);
  const std::vector<Queue> queues = {Queue(device), Queue(device)};
  const PoolAllocator allocator(Pool(device), queues);
  int tasks_run = 0;
  std::vector<int> tasks_run_by_pass;
  replay(two_queue_trace(), allocator, queues, [&](int /*passes*/) {
    EXPECT_EQ(allocator.pool().stats().allocated_bytes, 0U);
    tasks_run_by_pass.push_back(tasks_run);
    for (const Queue& queue : queues) {
      queue.submit([&tasks_run] { ++tasks_run; });
    }
  });
  for (const Queue& queue : queues) {
    queue.synchronize();
  }
  EXPECT_THAT(tasks_run_by_pass, ElementsAre(0, 2, 4, 6));
}

TEST(Replay, RunsALongTraceTwice) {
  const auto passes_of = [](bool is_recording, std::size_t count) {
    std::size_t played = 0;
    time_passes(
        {.is_recording = is_recording, .operations = std::vector<Operation>(count)},
        [&](std::span<const Operation> operations) { played += operations.size(); },
        [](int /*passes*/) {}, [] {});
    return played / count;
  };
  EXPECT_EQ(passes_of(true, 2'000'000), 4);
  EXPECT_EQ(passes_of(true, 2'000'001), 2);
  EXPECT_EQ(passes_of(false, 2'000'001), 2);
}

TEST(Replay, OfARecordingsBlocksAloneGivesTheHostAQueue) {
  const Trace trace = blocks_only(read_trace(test::scratch_file(
      "op,id,bytes,queue,detail\nversion,,,,2\nalloc,1,8,host\nalloc,2,9,5\nmark,1,,5\nend\n")));
  EXPECT_THAT(trace.operations, ElementsAre(Operation{8, 0, 1}, Operation{9, 1, 0}));
  EXPECT_EQ(trace.leftovers.front().queue, 1);
  EXPECT_EQ(trace.queue_count, 2U);
}

TEST(Measurement, TellsWhenTheCallsDieDown) {
  const auto verdict = [](std::uint64_t second_half, std::uint64_t warm_pass) {
    return Measurement{.passes = {{100}, {90}, {warm_pass + 1}, {warm_pass - 1}},
                       .quarters = {{100 - second_half},
                                    {0},
                                    {second_half / 2},
                                    {second_half - (second_half / 2)}}}
        .dying_down();
  };
  EXPECT_EQ(verdict(25, 5), DyingDown::in_first_pass);
  EXPECT_EQ(verdict(26, 5), DyingDown::on_repeating);
  EXPECT_EQ(verdict(0, 6), DyingDown::never);
}

TEST(Measurement, TakesFurtherPassesToCostAsTheWarmOnesDo) {
  using namespace std::chrono_literals;
  EXPECT_EQ(
      (Measurement{.passes = {{0, 50ms}, {0, 9ms}, {0, 3ms}, {0, 1ms}}}.estimated_time_of(10)),
      63ms + 6 * 2ms);
  EXPECT_EQ((Measurement{.passes = {{0, 50ms}, {0, 3ms}}}.estimated_time_of(10)), 50ms + 9 * 3ms);
}

TEST(Estimates, HaveThreeDigitsAtMost) {
  using namespace std::chrono_literals;
  EXPECT_EQ(format_estimate(0ns), "0 ms");
  EXPECT_EQ(format_estimate(77us), "0.08 ms");
  EXPECT_EQ(format_estimate(9999us), "10.0 ms");
  EXPECT_EQ(format_estimate(350400us), "350 ms");
  EXPECT_EQ(format_estimate(999900us), "1.00 s");
  EXPECT_EQ(format_estimate(11279ms), "11.3 s");
}

TEST(SimulatedMemory, StartsWithAQuarterOfTheLiveBytesToSpare) {
  constexpr std::size_t kGiB = std::size_t{1} << 30;
  const auto first_for = [](std::uint64_t live) {
    return memory_sizes_for({.peak_live_bytes = live}, std::nullopt).front();
  };
  EXPECT_EQ(first_for(0), 80 * kGiB);
  EXPECT_EQ(first_for(64 * kGiB), 80 * kGiB);
  EXPECT_EQ(first_for(65 * kGiB), 160 * kGiB);
  EXPECT_EQ(first_for(INT64_MAX), 80 * kGiB * 1024);
  EXPECT_THAT(memory_sizes_for({.peak_live_bytes = 65 * kGiB}, kGiB), ElementsAre(kGiB));
}

}  // namespace
}  // namespace streampool::trace
