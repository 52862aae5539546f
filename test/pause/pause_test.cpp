// Pause and resume with real bytes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "streampool/streampool.h"
#include "streampool/streampool.hpp"
#include "test/graph/recording.hpp"
#include "test/pause/with_contents.hpp"
#include "test/support/driver_usage.hpp"
#include "test/support/eventually.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

using testing::ElementsAre;

class Pause : public WithContents {};

TEST_P(Pause, KeepsEveryByteAgainAndAgain) {
  const Pool pool = open();
  std::vector<Filled> blocks = make_all_sorts(pool);
  for (int round = 0; round < 3; ++round) {
    pool.pause();
    EXPECT_TRUE(pool.is_paused());
    EXPECT_EQ(pool.stats().reserved_bytes, 0U);
    overwrite(pool.paused_bytes());
    pool.resume();
    EXPECT_FALSE(pool.is_paused());
    EXPECT_EQ(pool.paused_bytes(), 0U);
    for (const Filled& block : blocks) EXPECT_TRUE(is_intact(block)) << block.buffer.size();
    // So the host copy grows, and blocks lie across its segments.
    blocks.push_back(make(pool, 5 * kMebibyte));
    blocks.front() = make(pool, 100 * kKibibyte);
  }
}

TEST_P(Pause, DropsTheContentsWithNoHostMemory) {
  const Pool pool = open();
  const std::vector<Filled> blocks = make_all_sorts(pool);
  pool.pause(PauseMode::drop);
  EXPECT_EQ(pool.host_copy_bytes(), 0U);
  overwrite(pool.paused_bytes());
  pool.resume();
  for (const auto& [buffer, first] : blocks) EXPECT_TRUE(is_all(0, buffer.data(), buffer.size()));
}

TEST_P(Pause, KeepsAStitchedBlock) {
  const Pool pool = open("limit=48M");
  std::vector<Filled> blocks(4);
  for (Filled& block : blocks) block = make(pool, 12 * kMebibyte);
  blocks[0].buffer.reset();
  blocks[2].buffer.reset();
  const Filled stitched = make(pool, 24 * kMebibyte);
  // That driver maps a page only once, so the pages have moved instead.
  ASSERT_EQ(pool.stats().stitches, GetParam() == Backend::level_zero ? 0U : 1U);
  pool.pause();
  overwrite(48 * kMebibyte);
  pool.resume();
  EXPECT_TRUE(is_intact(stitched) && is_intact(blocks[1]) && is_intact(blocks[3]));
  EXPECT_EQ(pool.stats().reserved_bytes, 48 * kMebibyte);
}

TEST_P(Pause, WaitsForWorkOfWhichThePoolKnowsNothing) {
  const Pool pool = open();
  const Buffer block = Buffer::for_host(pool, kMebibyte, queue());
  const Queue other(device());
  other.submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
  other.fill(block.data<std::uint32_t>(), 7, kMebibyte / sizeof(std::uint32_t));
  pool.pause();
  pool.resume();
  EXPECT_TRUE(is_all(7, block.data(), kMebibyte));
}

TEST_P(Pause, SavesOnlyLiveBytesAndKeepsTheHostCopyUntilAsked) {
  const Pool pool = open("initial_size=64M");
  const Filled block = make(pool, 3 * kMebibyte);
  pool.pause();
  EXPECT_EQ(pool.host_copy_bytes(), 4 * kMebibyte);
  EXPECT_EQ(pool.release_host_copy(), 0U);
  pool.resume();
  EXPECT_EQ(pool.host_copy_bytes(), 4 * kMebibyte);
  EXPECT_EQ(pool.release_host_copy(), 4 * kMebibyte);
  EXPECT_EQ(pool.host_copy_bytes(), 0U);
  pool.pause();
  pool.resume();
  EXPECT_TRUE(is_intact(block));
}

TEST_P(Pause, TwiceIsHarmlessAndSoIsResuming) {
  const Pool pool = open();
  const Filled block = make(pool, kMebibyte);
  pool.resume();
  pool.pause();
  pool.pause(PauseMode::drop);
  pool.resume();
  queue().fill(block.buffer.data<std::uint32_t>(), 9, 1);
  pool.resume();
  EXPECT_THAT(read(block.buffer.data(), 8), ElementsAre(9, block.first + 1));
}

TEST_P(Pause, TakesFreesAndRefusesAllocations) {
  const Pool pool = open();
  // Enough to earn the warm path.
  for (int count = 0; count < 200; ++count) pool.deallocate(pool.allocate(256, queue()), queue());
  Filled small = make(pool, 256);
  Filled large = make(pool, 16 * kMebibyte);
  const Filled kept = make(pool, 256);
  pool.pause();
  small.buffer.reset();
  large.buffer.reset();
  EXPECT_EQ(pool.stats().allocated_bytes, 256U);
  for (const std::size_t size : {std::size_t{256}, 16 * kMebibyte, 17 * kMebibyte}) {
    EXPECT_TRUE(is_invalid("the pool is paused", [&] { (void)pool.allocate(size, queue()); }));
    EXPECT_TRUE(is_invalid("the pool is paused", [&] { (void)pool.allocate_sync(size); }));
  }
  device().synchronize();
  pool.resume();
  EXPECT_EQ(pool.stats().reserved_bytes, 2 * kMebibyte);
  EXPECT_TRUE(is_intact(kept) && is_intact(make(pool, 16 * kMebibyte)));
}

TEST_P(Pause, TakesFreesFromAnotherThreadAtAnyMoment) {
  const Pool pool = open();
  const Filled kept = make(pool, 3 * kMebibyte);
  std::vector<Buffer> doomed(300);
  for (std::size_t index = 0; index < doomed.size(); ++index) {
    doomed[index] = Buffer(pool, index % 50 == 0 ? 4 * kMebibyte : 20 * kKibibyte, queue());
  }
  std::atomic<bool> is_done = false;
  const std::jthread freeing([&] {
    for (Buffer& buffer : doomed) {
      buffer.reset();
      pool.trim();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    is_done = true;
  });
  while (!is_done) {
    pool.pause();
    pool.resume();
  }
  EXPECT_TRUE(is_intact(kept));
  EXPECT_EQ(pool.stats().allocated_bytes, 3 * kMebibyte);
}

TEST_P(Pause, AResumeThatLacksRoomCanBeTriedAgain) {
  const Budget budget(32 * kMebibyte);
  const Pool pool(device(), budget, "mapping=on");
  const Pool other(device(), budget, "mapping=on");
  const Filled block = make(pool, 24 * kMebibyte);
  pool.pause();
  Buffer rival(other, 20 * kMebibyte, queue());
  EXPECT_TRUE(runs_out("lacks 12582912 bytes (12.0 MiB) under the limit that the pool shares",
                       [&] { pool.resume(); }));
  EXPECT_TRUE(pool.is_paused());
  EXPECT_EQ(budget.reserved_bytes(), 20 * kMebibyte);
  rival.reset();
  pool.resume();
  EXPECT_TRUE(is_intact(block));
}

TEST_P(Pause, WorksUnderTheDebugKnob) {
  std::vector<std::string> logged;
  set_log_callback([&](std::string_view line) { logged.emplace_back(line); });
  {
    const Pool pool = open("debug=true");
    Filled kept = make(pool, 1000);
    for (const PauseMode mode : {PauseMode::keep, PauseMode::drop}) {
      Filled freed = make(pool, 3 * kMebibyte);
      make(pool, 5000);
      pool.pause(mode);
      freed.buffer.reset();
      device().synchronize();
      pool.resume();
      EXPECT_EQ(is_intact(kept), mode == PauseMode::keep);
    }
    Filled clean = make(pool, 1000);
    pool.pause(PauseMode::drop);
    pool.resume();
    clean.buffer.reset();
    device().synchronize();
    EXPECT_THAT(logged, testing::IsEmpty());
    queue().fill(kept.buffer.data<std::uint32_t>() + 250, 1, 1);
    kept.buffer.reset();
    device().synchronize();
  }
  set_log_callback({});
  EXPECT_THAT(logged, ElementsAre(testing::HasSubstr("overrun")));
}

TEST_P(Pause, IsRefusedForMemoryThatIsNotMapped) {
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "mapping=on",
                         [] { Pool(device(), "mapping=off").pause(); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "only mapped memory",
                         [] { Pool(device(), MemoryKind::host).pause(); }));
  const Pool pool = open("max_poolable_size=1M");
  const Filled pooled = make(pool, kKibibyte);
  Filled unpooled = make(pool, 2 * kMebibyte);
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "max_poolable_size", [&] { pool.pause(); }));
  EXPECT_TRUE(is_intact(unpooled));
  unpooled.buffer.reset();
  pool.pause();
  EXPECT_TRUE(is_invalid("paused", [&] { (void)pool.allocate(2 * kMebibyte, queue()); }));
  pool.resume();
  EXPECT_TRUE(is_intact(pooled));
}

TEST_P(Pause, CallsBackWhileTheBlocksAreThere) {
  const Pool pool = open();
  const Filled block = make(pool, kKibibyte);
  std::vector<std::string> calls;
  const auto note = [&](const char* call) {
    return [&, call] {
      calls.emplace_back(is_intact(block) && is_intact(make(pool, 256)) ? call : "damaged");
      EXPECT_TRUE(is_invalid("a pause callback", [&] { pool.resume(); }));
    };
  };
  pool.set_pause_callbacks(note("before"), note("after"));
  pool.pause();
  pool.pause();
  EXPECT_THAT(calls, ElementsAre("before"));
  pool.resume();
  pool.resume();
  EXPECT_THAT(calls, ElementsAre("before", "after"));

  pool.set_pause_callbacks([] { throw std::domain_error("not now"); }, note("never"));
  EXPECT_THROW(pool.pause(), std::domain_error);
  EXPECT_FALSE(pool.is_paused());
  EXPECT_THAT(calls, ElementsAre("before", "after"));
}

INSTANTIATE_TEST_SUITE_P(, Pause,
                         testing::Values(Backend::host, Backend::cuda, Backend::level_zero),
                         OnBackend::name);

class PauseOnHostAndCuda : public Pause {};

TEST_P(PauseOnHostAndCuda, GivesAllTheMemoryToTheDriver) {
  const Pool pool = open();
  // The first pause makes a stream.
  pool.pause();
  pool.resume();
  const DriverUsage usage(device());
  // Several times what is copied at once.
  const Filled block = make(pool, 150 * kMebibyte);
  make(pool, 30 * kMebibyte);
  pool.pause();
  EXPECT_TRUE(usage.is_about(0));
  pool.resume();
  EXPECT_TRUE(usage.is_about(150 * kMebibyte));
  EXPECT_TRUE(is_intact(block));
}

TEST_P(PauseOnHostAndCuda, IsRefusedWhileABlockIsExported) {
  const Pool pool = open();
  Filled exported = make(pool, kMebibyte);
  const Filled other = make(pool, kMebibyte);
  int balance = 0;
  pool.set_pause_callbacks([&] { ++balance; }, [&] { --balance; });
  (void)export_block(exported.buffer.data());
  EXPECT_TRUE(is_invalid("free the 1 that it has exported", [&] { pool.pause(); }));
  EXPECT_EQ(balance, 0);
  EXPECT_TRUE(is_intact(exported) && is_intact(make(pool, 256)));
  exported.buffer.reset();
  pool.pause();
  EXPECT_TRUE(is_invalid("its pool is paused", [&] { (void)export_block(other.buffer.data()); }));
  pool.resume();
  EXPECT_FALSE(export_block(other.buffer.data()).empty());
}

TEST_P(PauseOnHostAndCuda, ADroppedPoolKeepsItsContentsAndGoesWithItsLastBlock) {
  const std::size_t pool_count = all_pools().size();
  const Words words{1, 2, 3};
  void* block = nullptr;
  {
    const Pool pool = open();
    block = pool.allocate(12, queue());
    queue().copy(block, words.data(), 12);
    pool.pause();
  }
  device().synchronize();
  {
    const Pool revived = pointer_info(block).value().pool.value();
    revived.resume();
    EXPECT_EQ(read(block, 12), words);
    revived.pause();
  }
  deallocate(block, queue());
  EXPECT_TRUE(eventually([&] {
    device().synchronize();
    return all_pools().size() <= pool_count;
  }));
}

INSTANTIATE_TEST_SUITE_P(, PauseOnHostAndCuda, backends_with_bytes(), OnBackend::name);

class PauseWithGraphs : public Pause {};

TEST_P(PauseWithGraphs, AnOldGraphReplaysRightly) {
  const Pool pool = open();
  const Filled input = make(pool, 3 * kMebibyte);
  const std::size_t size = input.buffer.size();
  std::optional<Capture> announcement(device());
  Recording graph(queue());
  void* const scratch = pool.allocate(size, queue());
  void* const output = pool.allocate(size, queue());
  queue().copy(scratch, input.buffer.data(), size);
  queue().copy(output, scratch, size);
  pool.deallocate(scratch, queue());
  EXPECT_TRUE(is_invalid("cannot be paused while a graph", [&] { pool.pause(); }));
  ASSERT_TRUE(graph.end());
  announcement.reset();

  const GraphMemory memory(pool);
  pool.deallocate(memory.allocate(256, queue()), queue());
  pool.pause();
  EXPECT_TRUE(is_invalid("the pool is paused", [&] { (void)memory.allocate(256, queue()); }));
  announcement.emplace(device());
  EXPECT_TRUE(is_invalid("cannot be resumed while a graph", [&] { pool.resume(); }));
  announcement.reset();
  overwrite(pool.paused_bytes());
  pool.resume();
  graph.launch(queue());
  EXPECT_TRUE(read(output, size) == words_of(input));
  pool.deallocate(output, queue());
}

INSTANTIATE_TEST_SUITE_P(, PauseWithGraphs, testing::Values(Backend::cuda), OnBackend::name);

TEST(PauseInC, GoesThroughEveryCall) {
  streampool_device_t* device = nullptr;
  streampool_pool_t* pool = nullptr;
  void* block = nullptr;
  ASSERT_EQ(streampool_device_create(STREAMPOOL_BACKEND_HOST, 0, &device), STREAMPOOL_SUCCESS);
  streampool_pool_create(device, STREAMPOOL_MEMORY_KIND_DEVICE, "mapping=on", &pool);
  ASSERT_EQ(streampool_pool_allocate_sync(pool, 6, 256, &block), STREAMPOOL_SUCCESS);
  std::memcpy(block, "bytes", 6);

  streampool_status_t answer = STREAMPOOL_ERROR_UNAVAILABLE;
  const auto callback = [](void* context) { return *static_cast<streampool_status_t*>(context); };
  streampool_pool_set_pause_callbacks(pool, callback, nullptr, &answer);
  EXPECT_EQ(streampool_pool_pause(pool, STREAMPOOL_PAUSE_MODE_KEEP), answer);
  answer = STREAMPOOL_SUCCESS;
  EXPECT_EQ(streampool_pool_pause(pool, STREAMPOOL_PAUSE_MODE_KEEP), STREAMPOOL_SUCCESS);
  bool is_paused = false;
  std::size_t paused = 0;
  std::size_t saved = 0;
  std::size_t released = 0;
  streampool_pool_is_paused(pool, &is_paused);
  streampool_pool_paused_bytes(pool, &paused);
  streampool_pool_host_copy_bytes(pool, &saved);
  EXPECT_TRUE(is_paused);
  EXPECT_EQ(streampool_pool_resume(pool), STREAMPOOL_SUCCESS);
  streampool_pool_release_host_copy(pool, &released);
  EXPECT_THAT((std::vector{paused, saved, released}), testing::Each(2 * kMebibyte));
  EXPECT_STREQ(static_cast<char*>(block), "bytes");

  streampool_pool_pause(pool, STREAMPOOL_PAUSE_MODE_DROP);
  streampool_pool_resume(pool);
  EXPECT_STREQ(static_cast<char*>(block), "");
  streampool_pool_deallocate_sync(pool, block);
  streampool_pool_release(pool);
  streampool_device_release(device);
}

}  // namespace
}  // namespace streampool::test
