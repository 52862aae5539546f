// Overflow with real bytes, and in traces.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "src/trace/measure.hpp"
#include "src/trace/reader.hpp"
#include "src/trace/replay_pool.hpp"
#include "src/trace/simulation.hpp"
#include "src/trace/trials.hpp"
#include "streampool/streampool.h"
#include "test/graph/recording.hpp"
#include "test/pause/with_contents.hpp"
#include "test/support/eventually.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kLimit = 32 * kMebibyte;

class Overflow : public WithContents {
 protected:
  Overflow() {
    set_log_callback([this](std::string_view line) { log.emplace_back(line); });
  }
  ~Overflow() override { set_log_callback({}); }

  static Pool open_small(const std::string& knobs = "") {
    return open("limit=32M,overflow=128M,max_wait=10ms," + knobs);
  }
  static std::size_t on_host(const Pool& pool) { return pool.overflow_stats().allocated_bytes; }
  void expect_intact(const std::vector<Filled>& blocks) {
    for (const Filled& block : blocks) EXPECT_TRUE(is_intact(block)) << block.buffer.size();
  }

  std::vector<std::string> log;
};

TEST_P(Overflow, BacksBlocksOfEverySizeAndIsLoggedOnce) {
  const Pool pool = open_small();
  const Filled full = make(pool, kLimit);
  EXPECT_THAT(log, testing::IsEmpty());
  const std::vector<Filled> blocks = make_all_sorts(pool);
  expect_intact(blocks);
  EXPECT_TRUE(is_intact(full));
  EXPECT_THAT(log, ElementsAre(HasSubstr("up to 128.0 MiB of host memory")));

  const Snapshot snapshot = pool.snapshot();
  const OverflowStats overflow = pool.overflow_stats();
  EXPECT_EQ(snapshot.stats.peak_reserved_bytes, kLimit);
  EXPECT_EQ(overflow.allocations, 18U);
  EXPECT_EQ(overflow.allocated_bytes, snapshot.stats.allocated_bytes - kLimit);
  std::size_t listed = 0;
  for (const BlockInfo& block : snapshot.blocks) listed += block.size;
  EXPECT_EQ(listed, kLimit + overflow.reserved_bytes);
  const std::string bytes = std::to_string(overflow.reserved_bytes);
  EXPECT_THAT(to_json(snapshot), HasSubstr("\"off_device_bytes\":" + bytes));
  EXPECT_THAT(to_prometheus({snapshot}),
              testing::ContainsRegex("streampool_off_device_bytes[^ ]+ " + bytes));

  const Buffer& last = blocks.back().buffer;
  const PointerInfo info = pointer_info(last.data<char>() + 99).value();
  EXPECT_EQ(info.base, last.data());
  EXPECT_EQ(info.kind, MemoryKind::device);
  EXPECT_EQ(info.pool, pool);
}

TEST_P(Overflow, ServesOnlyWhileTheDeviceHasNoRoom) {
  const Pool pool = open_small();
  for (const std::size_t size : {std::size_t{512}, 4 * kMebibyte}) {
    Buffer full(pool, kLimit, queue());
    const void* const spilled = Buffer(pool, size, queue()).data();
    EXPECT_EQ(Buffer(pool, size, queue()).data(), spilled);
    const OverflowStats during = pool.overflow_stats();
    full.reset();
    const Buffer later(pool, size, queue());
    EXPECT_EQ(pool.overflow_stats().allocations, during.allocations);
    EXPECT_EQ(on_host(pool), 0U);
    // They are slow to make, and wait for the next spike.
    EXPECT_EQ(pool.overflow_stats().reserved_bytes, during.reserved_bytes);
  }
  queue().synchronize();
  pool.trim();
  EXPECT_EQ(pool.overflow_stats().reserved_bytes, 0U);
  EXPECT_GT(pool.overflow_stats().peak_reserved_bytes, 0U);
  pool.reset_peaks();
  EXPECT_EQ(pool.overflow_stats().peak_reserved_bytes, 0U);
}

TEST_P(Overflow, ComesAfterTheHandlerAndEndsAtItsSize) {
  const Pool pool = open_small();
  Buffer cache(pool, kLimit, queue());
  pool.set_out_of_memory_handler([&](std::size_t /*size*/) {
    const bool has_cache = cache.data() != nullptr;
    cache.reset();
    return has_cache;
  });
  const Buffer first(pool, kLimit, queue());
  EXPECT_EQ(pool.overflow_stats().allocations, 0U);
  const Buffer larger_than_the_limit(pool, 128 * kMebibyte, queue());
  EXPECT_TRUE(runs_out("raise overflow to 130M", [&] { Buffer(pool, 1, queue()); }));
  pool.set_out_of_memory_handler({});
  EXPECT_TRUE(runs_out("set overflow=SIZE", [&] { Buffer(open("limit=2M"), kLimit, queue()); }));
}

TEST_P(Overflow, BlocksComeHomeAsFarAsThereIsRoom) {
  const Pool pool = open_small();
  Buffer some(pool, 8 * kMebibyte, queue());
  Buffer rest(pool, kLimit - some.size(), queue());
  std::vector<Filled> blocks;
  for (const std::size_t size : {std::size_t{4}, 3 * kMebibyte, 12 * kMebibyte + 256}) {
    blocks.push_back(make(pool, size));
  }
  EXPECT_EQ(pool.bring_home(), 0U);
  const std::size_t all = pool.overflow_stats().reserved_bytes;

  some.reset();
  // Of the last two, which share a page, nothing moves. CUDA cannot copy a block that is part home.
  EXPECT_EQ(pool.bring_home(), 2 * kMebibyte);
  EXPECT_EQ(on_host(pool), blocks[1].buffer.size() + blocks[2].buffer.size());
  expect_intact(blocks);
  rest.reset();
  EXPECT_EQ(pool.bring_home(), all - (2 * kMebibyte));
  expect_intact(blocks);
  EXPECT_EQ(on_host(pool) + pool.overflow_stats().reserved_bytes, 0U);
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes, all);

  // Their pages then serve the device's blocks again.
  blocks.clear();
  queue().synchronize();
  const Buffer full(pool, kLimit, queue());
  EXPECT_EQ(on_host(pool), 0U);
}

TEST_P(Overflow, WorkThatIsPendingComesHomeToo) {
  const Pool pool = open_small();
  Buffer full(pool, kLimit, queue());
  const Buffer block(pool, 16 * kMebibyte, queue());
  full.reset();
  const Queue other(device());
  other.wait(queue().record());
  other.submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(30)); });
  other.fill(block.data<std::uint32_t>(), 7U, block.size() / 4);
  EXPECT_EQ(pool.bring_home(), block.size());
  EXPECT_TRUE(is_all(7, block.data(), block.size()));
}

TEST_P(Overflow, APauseTakesThePagesThatCameHomeAndGivesThemBack) {
  const Pool pool = open_small();
  Buffer full(pool, kLimit, queue());
  const Filled home = make(pool, 8 * kMebibyte);
  full.reset();
  ASSERT_EQ(pool.bring_home(), 8 * kMebibyte);
  const Filled plain = make(pool, 24 * kMebibyte);
  const Filled away = make(pool, 4 * kMebibyte);

  pool.pause();
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
  EXPECT_TRUE(is_invalid("paused", [&] { pool.bring_home(); }));
  EXPECT_TRUE(is_invalid("paused", [&] { Buffer(pool, 4, queue()); }));
  overwrite(kLimit);
  pool.resume();
  EXPECT_EQ(on_host(pool), 4 * kMebibyte);
  for (const Filled* block : {&home, &plain, &away}) EXPECT_TRUE(is_intact(*block));

  pool.pause(PauseMode::drop);
  pool.resume();
  for (const Filled* block : {&home, &plain, &away}) {
    EXPECT_TRUE(is_all(0, block->buffer.data(), block->buffer.size()));
  }
}

TEST_P(Overflow, WorksUnderOtherKnobs) {
  for (const char* knobs : {"debug=true", "zero_init=true", "pooling=false", "max_idle=0"}) {
    SCOPED_TRACE(knobs);
    const Pool pool = open_small(knobs);
    Buffer full(pool, kLimit - (2 * kMebibyte), queue());
    make(pool, 5 * kMebibyte);
    const Buffer reused(pool, 5 * kMebibyte, queue());
    if (std::string_view(knobs) == "zero_init=true") {
      EXPECT_TRUE(is_all(0, reused.data(), reused.size()));
    }
    const Filled block = make(pool, 3 * kMebibyte);
    pool.set_tag(block.buffer.data(), "spilled");
    EXPECT_THAT(to_leak_list(pool.snapshot()), HasSubstr("spilled"));
    full.reset();
    EXPECT_GE(pool.bring_home(), 8 * kMebibyte);
    EXPECT_TRUE(is_intact(block));
  }
  EXPECT_THAT(log, testing::AllOf(testing::SizeIs(4), testing::Each(HasSubstr("has no room"))));
}

TEST_P(Overflow, RefusesExportsAndDoubleFrees) {
  const Pool pool = open_small();
  const Buffer full(pool, kLimit, queue());
  void* const block = pool.allocate(kMebibyte, queue());
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "overflow", [&] { (void)export_block(block); }));
  deallocate(block, queue());
  EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "free", [&] { deallocate(block, queue()); }));
}

TEST_P(Overflow, NeedsMappedDeviceMemory) {
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "needs mapping=on",
                         [] { Pool(device(), "overflow=1G,mapping=off"); }));
  const Pool pinned(device(), MemoryKind::host, "overflow=1G,limit=2M");
  EXPECT_TRUE(runs_out("limit", [&] { Buffer(pinned, 4 * kMebibyte, queue()); }));
}

TEST_P(Overflow, ThreadsShareItWhileOneTrimsAndLooks) {
  const Pool pool = open_small("max_wait=2s");
  const Buffer full(pool, kLimit - (2 * kMebibyte), queue());
  std::atomic<int> running = 3;
  const auto churn = [&](std::uint32_t value) {
    const Queue own(device());
    for (std::size_t step = 0; step < 60; ++step) {
      const Buffer block(pool, step % 2 == 0 ? 256 : 3 * kMebibyte, own);
      std::uint32_t last = 0;
      own.fill(block.data<std::uint32_t>(), value, block.size() / 4);
      own.copy(&last, block.data<std::uint32_t>() + (block.size() / 4) - 1, sizeof(last));
      own.synchronize();
      EXPECT_EQ(last, value);
    }
    --running;
  };
  std::vector<std::jthread> threads;
  for (const std::uint32_t value : {1, 2, 3}) threads.emplace_back(churn, value);
  while (running != 0) {
    EXPECT_LE(pool.snapshot().stats.reserved_bytes, kLimit);
    pool.trim();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_GE(pool.overflow_stats().allocations, 90U);
}

TEST_P(Overflow, GrowsRightlyWhileAnotherThreadGivesBackPagesThatCameHome) {
  const Pool pool = open_small("max_wait=2s");
  for (int round = 0; round < 20; ++round) {
    Buffer full(pool, kLimit, queue());
    Buffer home(pool, 4 * kMebibyte, queue());
    full.reset();
    ASSERT_EQ(pool.bring_home(), home.size());
    pool.trim();
    home.reset();
    queue().synchronize();
    const std::jthread trimming([&] { pool.trim(); });
    ASSERT_TRUE(is_intact(make(pool, 6 * kMebibyte)));
  }
}

INSTANTIATE_TEST_SUITE_P(, Overflow, backends_with_bytes(), OnBackend::name);

class OverflowWithGraphs : public Overflow {};

TEST_P(OverflowWithGraphs, BlocksThatAGraphMayCopyStayOnTheHost) {
  const Pool pool = open_small();
  Buffer full(pool, kLimit, queue());
  const Buffer result(pool, 4 * kMebibyte, queue());
  std::optional<Capture> announcement(std::in_place, device());
  Recording graph(queue());
  {
    const Buffer temporary(pool, result.size(), queue());
    queue().fill(temporary.data<std::uint32_t>(), 9U, result.size() / 4);
    queue().copy(result.data(), temporary.data(), result.size());
  }
  EXPECT_TRUE(is_invalid("captured", [&] { pool.bring_home(); }));
  ASSERT_TRUE(graph.end());
  announcement.reset();
  const std::size_t captured = on_host(pool);
  const Filled later = make(pool, 6 * kMebibyte);
  full.reset();
  EXPECT_EQ(pool.bring_home(), later.buffer.size());
  EXPECT_EQ(on_host(pool), captured);
  graph.launch(queue());
  EXPECT_TRUE(is_all(9, result.data(), result.size()));
  EXPECT_TRUE(is_intact(later));
}

TEST_P(OverflowWithGraphs, AUseTellsOfACaptureThatNobodyAnnounced) {
  const Pool pool = open_small();
  Buffer full(pool, kLimit, queue());
  const Filled block = make(pool, 4 * kMebibyte);
  const Queue stream(device());
  Recording graph(stream);
  pool.record_use(block.buffer.data(), Queue::wrap_for_framework(device(), stream.native(), "any"));
  ASSERT_TRUE(graph.end());
  full.reset();
  EXPECT_EQ(pool.bring_home(), 0U);
}

TEST_P(OverflowWithGraphs, TheEndOfAnOlderGraphKeepsNoBlockOnTheHost) {
  const Pool pool = open_small();
  std::optional<Capture> announcement(std::in_place, device());
  Recording graph(queue());
  pool.deallocate(pool.allocate(4 * kMebibyte, queue()), queue());
  ASSERT_TRUE(graph.end());
  announcement.reset();
  Buffer full(pool, kLimit - pool.stats().reserved_bytes, queue());
  const Filled later = make(pool, 16 * kMebibyte);
  full.reset();
  graph.drop();
  ASSERT_TRUE(eventually([&] { return pool.stats().allocated_bytes == later.buffer.size(); }));
  EXPECT_EQ(pool.bring_home(), later.buffer.size());
  EXPECT_TRUE(is_intact(later));
}

TEST_P(OverflowWithGraphs, AGraphOverBlocksThatCameHomeSurvivesAPause) {
  const Pool pool = open_small();
  Buffer full(pool, kLimit, queue());
  const Filled source = make(pool, 4 * kMebibyte);
  const Buffer result(pool, 4 * kMebibyte, queue());
  full.reset();
  ASSERT_EQ(pool.bring_home(), 8 * kMebibyte);
  std::optional<Capture> announcement(std::in_place, device());
  Recording graph(queue());
  queue().copy(result.data(), source.buffer.data(), result.size());
  ASSERT_TRUE(graph.end());
  announcement.reset();
  pool.pause();
  pool.resume();
  EXPECT_EQ(on_host(pool), 0U);
  graph.launch(queue());
  EXPECT_EQ(read(result.data(), result.size()), words_of(source));
}

INSTANTIATE_TEST_SUITE_P(, OverflowWithGraphs, testing::Values(Backend::cuda), OnBackend::name);

TEST(RecordedOverflow, ReplaysOnALargerDeviceAndMisleadsNoTrial) {
  const std::string path = testing::TempDir() + "/overflow.csv";
  std::filesystem::remove(path);
  {
    const Device device = trace::make_simulated_device(64 * kMebibyte);
    const Queue queue(device);
    const Pool pool(device, "overflow=1G,record=\"" + path + "\"");
    Buffer full(pool, 60 * kMebibyte, queue);
    const Buffer spilled(pool, 20 * kMebibyte, queue);
    full.reset();
    EXPECT_EQ(pool.bring_home(), 20 * kMebibyte);
  }
  trace::Trace recording = trace::read_trace(path);
  EXPECT_EQ(
      std::ranges::count(recording.operations, trace::Action::home, &trace::Operation::action), 1);
  const trace::Measurement replayed =
      trace::measure(recording, trace::make_replay_pool(recording, Device(Backend::sim), ""));
  EXPECT_EQ(replayed.peak_overflow_bytes, 20 * kMebibyte);
  EXPECT_LE(replayed.peak_reserved_bytes, 64 * kMebibyte);

  trace::Trials trials(recording, {}, std::nullopt);
  EXPECT_EQ(trials.run({{"limit", "64M"}}), nullptr);
  EXPECT_NE(trials.run({{"limit", "80M"}}), nullptr);
}

// Another pool fills the device while one block overflows. Then it goes, and `go_on` runs.
trace::Measurement replay_after_a_rival(const std::function<void(const Pool&, Buffer&)>& go_on) {
  const std::string path =
      testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
  std::filesystem::remove(path);
  {
    const Device device = trace::make_simulated_device(64 * kMebibyte);
    const Queue queue(device);
    const Pool rival(device);
    const Pool pool(device, "overflow=1G,record=\"" + path + "\"");
    Buffer taken(rival, 60 * kMebibyte, queue);
    Buffer spilled(pool, 10 * kMebibyte, queue);
    taken.reset();
    queue.synchronize();
    go_on(pool, spilled);
    EXPECT_EQ(pool.overflow_stats().peak_reserved_bytes, 10 * kMebibyte);
    EXPECT_GE(pool.stats().peak_reserved_bytes, 10 * kMebibyte);
  }
  trace::Trace recording = trace::read_trace(path);
  return trace::measure(recording, trace::make_replay_pool(recording, Device(Backend::sim), ""));
}

TEST(RecordedOverflow, EndsInAReplayWhereTheDeviceHadRoomAgain) {
  const trace::Measurement replayed = replay_after_a_rival([](const Pool& pool, Buffer& spilled) {
    spilled.reset();
    pool.deallocate_sync(pool.allocate_sync(40 * kMebibyte));
  });
  EXPECT_EQ(replayed.peak_overflow_bytes, 10 * kMebibyte);
  EXPECT_EQ(replayed.peak_reserved_bytes, 40 * kMebibyte);
}

TEST(RecordedOverflow, ComesHomeInAReplayWhereTheDeviceHadRoomAgain) {
  const trace::Measurement replayed =
      replay_after_a_rival([](const Pool& pool, Buffer& /*spilled*/) { pool.bring_home(); });
  EXPECT_EQ(replayed.peak_overflow_bytes, 10 * kMebibyte);
  EXPECT_EQ(replayed.peak_reserved_bytes, 10 * kMebibyte);
}

TEST(RecordedOverflow, StaysOnTheHostInAReplayWhereTheDeviceHadNoRoom) {
  const trace::Measurement replayed =
      replay_after_a_rival([](const Pool& pool, Buffer& /*spilled*/) {
        const Queue queue(pool.device());
        const Buffer own(pool, 20 * kMebibyte, queue);
        const Buffer rivals(Pool(pool.device()), 40 * kMebibyte, queue);
        EXPECT_EQ(pool.bring_home(), 0U);
      });
  EXPECT_LE(replayed.peak_reserved_bytes, 24 * kMebibyte);
}

TEST(OverflowInC, GoesThroughBothCalls) {
  streampool_device_t* device = nullptr;
  streampool_pool_t* pool = nullptr;
  void* block = nullptr;
  streampool_device_create(STREAMPOOL_BACKEND_SIM, 0, &device);
  streampool_pool_create(device, STREAMPOOL_MEMORY_KIND_DEVICE, "limit=0,overflow=8M", &pool);
  ASSERT_EQ(streampool_pool_allocate_sync(pool, 1000, 256, &block), STREAMPOOL_SUCCESS);
  streampool_overflow_stats_t stats{.struct_size = sizeof(stats)};
  streampool_pool_overflow_stats(pool, &stats);
  EXPECT_THAT((std::vector{stats.allocated_bytes, stats.reserved_bytes, stats.peak_reserved_bytes,
                           stats.allocations}),
              ElementsAre(1024, 2 * kMebibyte, 2 * kMebibyte, 1));
  std::size_t moved = 0;
  streampool_pool_set_limit(pool, STREAMPOOL_NO_LIMIT);
  streampool_pool_bring_home(pool, &moved);
  EXPECT_EQ(moved, 2 * kMebibyte);
  streampool_pool_deallocate_sync(pool, block);
  streampool_pool_release(pool);
  streampool_device_release(device);
}

}  // namespace
}  // namespace streampool::test
