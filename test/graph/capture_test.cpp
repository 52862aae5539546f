#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "streampool/streampool.h"
#include "streampool/streampool.hpp"
#include "test/graph/recording.hpp"
#include "test/support/eventually.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kSize = 8 * kMebibyte;

class Graphs : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped()) return;
    queues_ = {Queue(device()), Queue(device()), Queue(device())};
  }

  [[nodiscard]] const Queue& a() const { return queues_[0]; }
  [[nodiscard]] const Queue& b() const { return queues_[1]; }
  [[nodiscard]] const Queue& c() const { return queues_[2]; }

  static void* use(const Pool& pool, const Queue& queue, std::uint8_t value = 0,
                   std::size_t size = kSize) {
    void* const block = pool.allocate(size, queue);
    queue.memset(block, value, size);
    return block;
  }
  static void* use_and_free(const Pool& pool, const Queue& queue, std::size_t size = kSize) {
    void* const block = use(pool, queue, 0, size);
    pool.deallocate(block, queue);
    return block;
  }
  /// On sim, which has no bytes, it only runs the queue.
  static bool holds(const Queue& queue, const void* block, std::uint8_t value) {
    std::vector<std::uint8_t> bytes(kSize, value);
    if (GetParam() != Backend::sim) queue.copy(bytes.data(), block, kSize);
    queue.synchronize();
    return static_cast<std::size_t>(std::ranges::count(bytes, value)) == kSize;
  }
  static bool empties(const Pool& pool) {
    return eventually([&] {
      // Simulated queues run only now.
      detail::Access::state(device())->queues().pause(std::chrono::microseconds(1));
      pool.trim();
      return pool.stats().reserved_bytes == 0;
    });
  }

 private:
  std::vector<Queue> queues_;
};

TEST_P(Graphs, ReuseTheirMemoryAndKeepItFromOthersUntilDropped) {
  for (const char* knobs : {"", "mapping=off", "pooling=false", "zero_init=true"}) {
    SCOPED_TRACE(knobs);
    const Pool pool(device(), knobs);
    std::optional<Capture> capture(device());
    Recording graph(a());
    void* const first = use_and_free(pool, a());
    void* const output = use(pool, a(), 7);
    EXPECT_EQ(output, first);
    void* const scratch = use_and_free(pool, a());
    ASSERT_TRUE(graph.end());
    capture.reset();

    pool.trim();
    void* const other = use(pool, a(), 9);
    EXPECT_NE(other, scratch);
    graph.launch(a());
    EXPECT_TRUE(holds(a(), output, 7));
    EXPECT_TRUE(holds(a(), other, 9));
    EXPECT_EQ(pointer_info(static_cast<char*>(output) + 1)->base, output);
    EXPECT_FALSE(pointer_info(scratch));

    pool.deallocate(other, a());
    graph.drop();
    EXPECT_TRUE(eventually([&] { return pool.stats().allocated_bytes == kSize; }));
    EXPECT_TRUE(holds(a(), output, 7));
    deallocate(output, a());
    a().synchronize();
    EXPECT_TRUE(empties(pool));
  }
}

TEST_P(Graphs, LeaveTheirResultsOnlyTheirOwnPages) {
  for (const std::size_t size : {std::size_t{4096}, kSize}) {
    const Pool pool(device());
    std::vector<void*> results;
    for (int count = 0; count < 4; ++count) {
      const Capture capture(device());
      Recording graph(a());
      use_and_free(pool, a(), 256 * kMebibyte);
      void* const below = use(pool, a(), 0, 100 * kMebibyte);
      results.push_back(use(pool, a(), 7, size));
      pool.deallocate(below, a());
      ASSERT_TRUE(graph.end());
      graph.launch(a());
      a().synchronize();
      graph.drop();
    }
    // A large result may lie in two pages.
    const std::size_t most = size == kSize ? results.size() * 32 * kMebibyte : 4 * kMebibyte;
    EXPECT_TRUE(eventually([&] {
      detail::Access::state(device())->queues().pause(std::chrono::microseconds(1));
      pool.trim();
      return pool.stats().reserved_bytes <= most;
    })) << size;
    for (void* const result : results) {
      EXPECT_TRUE(size != kSize || holds(a(), result, 7));
      deallocate(result, a());
    }
    a().synchronize();
    EXPECT_TRUE(empties(pool));
  }
}

TEST_P(Graphs, MemoryServesASmallBlockFromALargePartWhenThePoolCannotGrow) {
  const Pool pool(device());
  const GraphMemory memory(pool);
  pool.deallocate(memory.allocate(kSize, a()), a());
  pool.set_limit(kSize);
  pool.deallocate(memory.allocate(4096, a()), a());
  EXPECT_EQ(memory.reserved_bytes(), kSize);
}

TEST_P(Graphs, SurviveTheChecksOfTheDebugKnob) {
  const Pool pool(device(), "debug=true,quarantine=1M");
  void* const older = use(pool, a(), 5);
  void* const shared = use(pool, a());
  pool.record_use(shared, a());
  use_and_free(pool, a());
  std::optional<Capture> capture(device());
  Recording graph(a());
  void* const output = use(pool, a());
  a().copy(output, older, kSize);
  pool.deallocate(older, a());
  pool.deallocate(shared, b());
  use_and_free(pool, b());
  b().synchronize();
  pool.trim();
  ASSERT_TRUE(graph.end());
  capture.reset();

  graph.launch(a());
  EXPECT_TRUE(holds(a(), output, 5));
  pool.deallocate(output, a());
  graph.drop();
  EXPECT_TRUE(empties(pool));
}

TEST_P(Graphs, RefuseADoubleFreeOfAnOlderBlockOnceTheyHaveMemory) {
  const Pool pool(device());
  void* const freed = use_and_free(pool, a(), 1000);
  const Capture capture(device());
  Recording graph(a());
  use_and_free(pool, a());
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "double free", [&] { pool.deallocate(freed, a()); }));
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, KeepTheirMemoryWhileALaunchIsPending) {
  const Pool pool(device());
  std::optional<Capture> capture(device());
  Recording graph(a());
  void* const scratch = use_and_free(pool, a());
  ASSERT_TRUE(graph.end());
  capture.reset();

  Stall stall(b());
  graph.launch(b());
  graph.drop();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  pool.trim();
  EXPECT_NE(use_and_free(pool, c()), scratch);
  stall.end();
  b().synchronize();
  c().synchronize();
  EXPECT_TRUE(empties(pool));
}

TEST_P(Graphs, ReuseAcrossForkedStreamsOnlyAfterAJoin) {
  const Pool pool(device());
  const Capture capture(device());
  Recording graph(a());
  b().wait(a());
  void* const on_b = use_and_free(pool, b());
  void* const on_a = use(pool, a());
  EXPECT_NE(on_a, on_b);
  a().wait(b());
  EXPECT_EQ(use_and_free(pool, a()), on_b);
  pool.deallocate(on_a, a());
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, ReuseABlockThatASecondStreamHasUsed) {
  const Pool pool(device());
  const Capture capture(device());
  Recording graph(a());
  for (int round = 0; round < 100; ++round) {
    void* const block = use(pool, a(), 1, 64 * kMebibyte);
    b().wait(a());
    b().memset(block, 2, 64 * kMebibyte);
    pool.record_use(block, b());
    a().wait(b());
    pool.deallocate(block, a());
  }
  EXPECT_TRUE(graph.end());
  EXPECT_EQ(pool.stats().allocated_bytes, 64 * kMebibyte);
}

TEST_P(Graphs, HoldBackABlockUntilItsOtherStreamHasJoined) {
  const Pool pool(device());
  const Capture capture(device());
  Recording graph(a());
  void* const block = use(pool, a());
  b().wait(a());
  pool.record_use(block, b());
  b().memset(block, 2, kSize);
  pool.deallocate(block, a());
  void* const early = use(pool, a());
  EXPECT_NE(early, block);
  a().wait(b());
  EXPECT_EQ(use_and_free(pool, a()), block);
  pool.deallocate(early, a());
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, DoNotReuseABlockThatAStreamUsedBeforeItWasCaptured) {
  const Pool pool(device());
  const Capture capture(device());
  Recording graph(a());
  void* const block = use(pool, a());
  pool.record_use(block, b());
  b().wait(a());
  a().wait(b());
  pool.deallocate(block, a());
  EXPECT_NE(use_and_free(pool, a()), block);
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, StayValidWhileThePoolStartsReclaimsAndIsTrimmed) {
  for (const char* knobs : {"limit=96M", "limit=96M,mapping=off"}) {
    SCOPED_TRACE(knobs);
    const Pool pool(device(), knobs);
    const Pool warm(device(), knobs);
    use_and_free(warm, a(), 80 * kMebibyte);
    std::optional<Capture> capture(device());
    Recording graph(a());
    void* const first = use(pool, a(), 3);

    std::atomic<int> rounds = 0;
    std::jthread other([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++rounds) {
        void* const block = use(pool, c());
        pool.record_use(block, b());
        pool.deallocate(block, c());
        c().synchronize();
        b().synchronize();
        pool.trim();
        Queue(device()).synchronize();
      }
    });
    void* const reclaimed = use(warm, a(), 4, 90 * kMebibyte);
    EXPECT_TRUE(eventually([&] {
      use_and_free(pool, a(), 2 * kSize);
      return rounds > 10;
    }));
    other = {};
    ASSERT_TRUE(graph.end());
    capture.reset();
    graph.launch(b());
    EXPECT_TRUE(holds(b(), first, 3));
    EXPECT_TRUE(holds(b(), reclaimed, 4));
    pool.deallocate(first, b());
    warm.deallocate(reclaimed, b());
  }
}

TEST_P(Graphs, StayValidWhenOthersWantMemoryThatAwaitsTheCapturingQueue) {
  const Pool pool(device());
  std::optional<Capture> capture(device());
  Stall stall(a());
  void* const used = use(pool, b());
  pool.record_use(used, a());
  void* const freed = use_and_free(pool, a());
  Recording graph(a());
  pool.deallocate(used, b());
  b().synchronize();
  void* const other = use_and_free(pool, c());
  EXPECT_NE(other, used);
  EXPECT_NE(other, freed);
  pool.trim();
  EXPECT_TRUE(graph.end());
  capture.reset();
  stall.end();
  EXPECT_TRUE(empties(pool));
}

TEST_P(Graphs, GiveTheirMemoryBackWhenTheCaptureIsAbandoned) {
  const Pool pool(device());
  void* const older = use(pool, a());
  {
    const Capture capture(device());
    Recording graph(a());
    void* const freed_inside = use(pool, a(), 0, 256 * kMebibyte);
    void* const freed_after = use(pool, a());
    graph.invalidate();
    EXPECT_TRUE(is_invalid("voided", [&] { use(pool, a()); }));
    pool.deallocate(freed_inside, a());
    pool.deallocate(older, a());
    EXPECT_FALSE(graph.end());
    pool.deallocate(freed_after, a());
  }
  a().synchronize();
  EXPECT_TRUE(empties(pool));
  void* const block = use(pool, a(), 5);
  EXPECT_TRUE(holds(a(), block, 5));
  pool.deallocate(block, a());
}

TEST_P(Graphs, KeepOlderBlocksThatTheyFreeOrUse) {
  const Pool pool(device());
  void* const freed = use(pool, a(), 1);
  void* const used = use(pool, b(), 2);
  std::optional<Capture> capture(device());
  Recording graph(a());
  void* const output = pool.allocate(kSize, a());
  a().copy(output, freed, kSize);
  pool.deallocate(freed, a());
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "double free", [&] { pool.deallocate(freed, a()); }));
  pool.record_use(used, a());
  pool.deallocate(used, b());
  void* const scratch = use_and_free(pool, a());
  ASSERT_TRUE(graph.end());
  capture.reset();
  a().synchronize();
  b().synchronize();

  for (void* const block : {scratch, use_and_free(pool, a())}) {
    EXPECT_NE(block, freed);
    EXPECT_NE(block, used);
  }
  graph.launch(a());
  EXPECT_TRUE(holds(a(), output, 1));
  pool.deallocate(output, a());
  graph.drop();
  EXPECT_TRUE(empties(pool));
}

TEST_P(Graphs, DoNotTakeMemoryThatEarlierWorkStillUses) {
  const Pool pool(device());
  Stall stall(a());
  void* const pending = use_and_free(pool, a());
  const Capture capture(device());
  Recording graph(a());
  EXPECT_NE(use_and_free(pool, a()), pending);
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, ShareMemoryOnlyOnRequest) {
  const Pool pool(device());
  std::optional<GraphMemory> memory(pool);
  std::optional<Capture> capture(std::in_place, a(), *memory);
  Recording first(a());
  void* const scratch = use_and_free(pool, a());
  ASSERT_TRUE(first.end());

  capture.emplace(b(), *memory);
  Recording second(b());
  EXPECT_EQ(use_and_free(pool, b()), scratch);
  ASSERT_TRUE(second.end());
  Recording apart(c());
  EXPECT_NE(use_and_free(pool, c()), scratch);
  ASSERT_TRUE(apart.end());
  capture.reset();
  EXPECT_EQ(memory->reserved_bytes(), kSize);

  memory.reset();
  first.drop();
  apart.drop();
  EXPECT_TRUE(eventually([&] { return pool.stats().allocated_bytes == kSize; }));
  second.drop();
  EXPECT_TRUE(empties(pool));
}

TEST_P(Graphs, HeedOrderAcrossAnnouncementsWithinOneCapture) {
  const Pool pool(device());
  const GraphMemory memory(pool);
  const Capture whole(device());
  Recording graph(a());
  b().wait(a());
  std::optional<Capture> part(std::in_place, a(), memory);
  void* const on_a = use_and_free(pool, a());
  part.emplace(c(), memory);
  part.emplace(b(), memory);
  EXPECT_NE(use_and_free(pool, b()), on_a);
  part.reset();
  a().wait(b());
  ASSERT_TRUE(graph.end());

  Recording next(c());
  pool.deallocate(memory.allocate(kSize, c()), c());
  EXPECT_EQ(memory.reserved_bytes(), 2 * kSize);
  EXPECT_TRUE(next.end());
}

TEST_P(Graphs, KeepOnlyTheBlockThatTheyFreeOfAnotherGraph) {
  const Pool pool(device());
  std::optional<Capture> capture(device());
  Recording first(a());
  void* const output = use(pool, a());
  use_and_free(pool, a(), 4 * kSize);
  ASSERT_TRUE(first.end());
  Stall stall(a());
  a().memset(output, 0, kSize);
  Recording second(a());
  pool.deallocate(output, a());
  ASSERT_TRUE(second.end());
  capture.reset();

  first.drop();
  EXPECT_TRUE(eventually([&] { return pool.stats().allocated_bytes == kSize; }));
  second.drop();
  EXPECT_TRUE(eventually([&] { return pool.stats().allocated_bytes == 0; }));
  EXPECT_GE(pool.stats().pending_bytes, kSize);
}

TEST_P(Graphs, MemoryHeedsWorkFromBeforeTheCaptureThatFreedIt) {
  const Pool pool(device());
  const GraphMemory memory(pool);
  Stall stall(a());
  void* const freed = memory.allocate(kSize, a());
  {
    const Capture capture(a(), memory);
    Recording graph(a());
    pool.deallocate(freed, a());
    EXPECT_TRUE(graph.end());
  }
  void* const dropped = memory.allocate(2 * kSize, a());
  memory.restore({});
  for (const std::size_t size : {2 * kSize, kSize}) {
    void* const block = memory.allocate(size, b());
    EXPECT_NE(block, freed);
    EXPECT_NE(block, dropped);
  }
  memory.restore({});
}

TEST_P(Graphs, MemoryGoesBackBehindAllTheDevicesWork) {
  const Pool pool(device());
  std::optional<GraphMemory> memory(pool);
  void* const block = memory->allocate(kSize, a());
  Stall unrecorded_reader(b());
  pool.deallocate(block, a());
  a().synchronize();
  memory.reset();
  EXPECT_NE(use_and_free(pool, a()), block);
}

TEST_P(Graphs, StayValidWhenAnOutOfOrderQueueRefusesToJoin) {
  const OutOfOrderQueue queue(device());
  const Capture capture(device());
  Recording graph(a());
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "cannot join",
                         [&] { queue.enqueue({a().record()}, [](const Queue&) {}); }));
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, MemoryIsStreamOrderedOutsideCaptures) {
  const Pool pool(device());
  std::optional<GraphMemory> memory(pool);
  Stall stall(a());
  void* const block = memory->allocate(kSize, a());
  a().memset(block, 0, kSize);
  pool.deallocate(block, a());
  EXPECT_EQ(memory->allocate(kSize, a()), block);
  pool.deallocate(block, b());
  void* const on_b = memory->allocate(kSize, b());
  EXPECT_NE(on_b, block);
  memory.reset();
  void* const from_pool = use_and_free(pool, c());
  EXPECT_NE(from_pool, block);
  pool.deallocate(on_b, b());
  stall.end();
  for (const Queue& queue : {a(), b(), c()}) queue.synchronize();
  EXPECT_TRUE(empties(pool));
}

TEST_P(Graphs, MemoryRestoresItsLiveBlocks) {
  const Pool pool(device());
  const GraphMemory memory(pool);
  void* const small = memory.allocate(1000, a());
  void* const large = memory.allocate(kSize, a());
  const std::vector<GraphMemory::Block> saved = memory.live_blocks();
  ASSERT_EQ(saved.size(), 2U);
  pool.deallocate(small, a());
  pool.deallocate(large, a());
  void* const later = memory.allocate(3 * kSize, a());

  for (const std::vector<GraphMemory::Block>& bad : {std::vector{saved[0], saved[0]},
                                                     {{small, kGibibyte}},
                                                     {{small, 0}},
                                                     {{static_cast<char*>(small) + 1, 8}}}) {
    EXPECT_TRUE(is_invalid("no block of this graph memory", [&] { memory.restore(bad); }));
    EXPECT_EQ(memory.live_blocks().at(0).address, later);
  }
  memory.restore(saved);
  EXPECT_EQ(pointer_info(small)->size, 1000U);
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "double free", [&] { pool.deallocate(later, a()); }));
  EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "interior",
                         [&] { pool.deallocate(static_cast<char*>(large) + 256, a()); }));
  void* const next = memory.allocate(kSize, a());
  EXPECT_NE(next, large);
  for (void* const block : {small, large, next}) pool.deallocate(block, a());
  EXPECT_TRUE(memory.live_blocks().empty());
}

TEST_P(Graphs, ShareThePoolsLimit) {
  const Pool pool(device(), "limit=32M");
  const Capture capture(device());
  Recording graph(a());
  void* const block = use(pool, a(), 0, 24 * kMebibyte);
  EXPECT_THROW(use(pool, a(), 0, 24 * kMebibyte), OutOfMemory);
  EXPECT_THROW(use(pool, b(), 0, 24 * kMebibyte), OutOfMemory);
  pool.deallocate(block, a());
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, TakeAFillOfAnyPatternAndRefuseASynchronize) {
  const Pool pool(device());
  const Capture capture(device());
  Recording graph(a());
  void* const block = pool.allocate(kSize, a());
  a().fill(block, "abc", 3, 3000);
  EXPECT_TRUE(is_invalid("capturing", [&] { a().synchronize(); }));
  pool.deallocate(block, a());
  EXPECT_TRUE(graph.end());
}

TEST_P(Graphs, SurviveAQueueThatIsDroppedInTheCapture) {
  for (const bool is_wrapped_again : {false, true}) {
    const Pool pool(device());
    engine::QueueProvider& queues = detail::Access::state(device())->queues();
    const engine::QueueHandle handle = queues.create_queue();
    void* const stream = std::bit_cast<void*>(handle);
    std::optional queue(Queue::wrap(device(), stream));
    std::optional<Capture> capture(device());
    Stall stall(*queue);
    void* const pending = use_and_free(pool, *queue);
    Recording graph(device(), stream);
    queue.reset();
    ASSERT_TRUE(graph.end());
    if (is_wrapped_again) {
      Recording other(a());
      Queue::wrap(device(), stream);
      EXPECT_TRUE(other.end());
    }
    capture.reset();
    EXPECT_NE(use_and_free(pool, b()), pending);
    stall.end();
    queues.synchronize(handle);
    queues.destroy_queue(handle);
    b().synchronize();
    EXPECT_TRUE(empties(pool));
  }
}

TEST_P(Graphs, NeedNoAnnouncementOnARawStream) {
  const Pool pool(device());
  engine::QueueProvider& queues = detail::Access::state(device())->queues();
  const engine::QueueHandle handle = queues.create_queue();
  void* const stream = std::bit_cast<void*>(handle);
  const auto raw = [&] { return Queue::wrap(device(), stream); };
  void* const older = use(pool, raw());
  Recording graph(device(), stream);
  pool.deallocate(older, raw());
  void* const first = use_and_free(pool, raw());
  EXPECT_EQ(use_and_free(pool, raw()), first);
  if (GetParam() == Backend::cuda) {
    void* const block = streampool_cuda_alloc(kSize, 0, static_cast<CUstream>(stream));
    EXPECT_NE(block, nullptr);
    streampool_cuda_free(block, kSize, 0, static_cast<CUstream>(stream));
    EXPECT_FALSE(pointer_info(block));
  }
  EXPECT_TRUE(graph.end());
  graph.drop();
  queues.synchronize(handle);
  queues.destroy_queue(handle);
  EXPECT_TRUE(empties(pool));
}

TEST(ACapture, IsRefusedWhereThereAreNoGraphs) {
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "cannot capture graphs",
                         [] { const Capture capture{Device(Backend::host)}; }));
}

INSTANTIATE_TEST_SUITE_P(, Graphs, testing::Values(Backend::sim, Backend::cuda), OnBackend::name);

}  // namespace
}  // namespace streampool::test
