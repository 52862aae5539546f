// What a pool tries, and in which order, before it reports out-of-memory.
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "test/api/fixture.hpp"

namespace streampool::test {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kSize = 16 * kMebibyte;

using AMiss = Api;

TEST_P(AMiss, TakesWhatAnIdleQueueHasCachedBeforeGrowing) {
  const std::size_t size = scaled(2 * kGibibyte);
  const Pool pool = make_pool();
  use_and_free(pool, size, a());
  a().synchronize();
  use_and_free(pool, size, b());
  EXPECT_LE(pool.stats().peak_reserved_bytes, size + size / 20);
  EXPECT_EQ(pool.stats().waits, 0U);
}

TEST_P(AMiss, GrowsRatherThanWaitForALittlePendingMemory) {
  const Pool pool = make_pool();
  const Stall stall(a());
  void* const pending = use_and_free(pool, kSize, a());
  EXPECT_FALSE(overlap(use_and_free(pool, kSize, b()), pending, kSize));
  EXPECT_EQ(pool.stats().waits, 0U);
}

TEST_P(AMiss, MakesTheQueueWaitWhenToldNotToGrowOrAtTheLimit) {
  for (const char* const knobs : {"max_pending=0", "limit=16M", "limit=16M,max_wait=0"}) {
    SCOPED_TRACE(knobs);
    const Pool pool = make_pool(knobs);
    const Stall stall(a());
    void* const pending = use_and_free(pool, kSize, a());
    EXPECT_EQ(use_and_free(pool, kSize, b()), pending);
    EXPECT_FALSE(stall.is_over());
    EXPECT_EQ(pool.stats().waits, 1U);
    EXPECT_EQ(pool.stats().peak_reserved_bytes, kSize);
  }
}

TEST_P(AMiss, WaitsInsteadOfGrowingOnceMaxPendingIsLowered) {
  const Pool pool = make_pool();
  EXPECT_EQ(pool.max_pending(), std::nullopt);
  pool.set_max_pending(0);
  EXPECT_EQ(pool.max_pending(), 0U);
  const Stall stall(a());
  void* const pending = use_and_free(pool, kSize, a());
  EXPECT_EQ(use_and_free(pool, kSize, b()), pending);
  EXPECT_EQ(pool.stats().waits, 1U);
}

TEST_P(AMiss, GrowsAgainOnceMaxPendingIsBackAtAuto) {
  const Pool pool = make_pool("max_pending=0");
  pool.set_max_pending(std::nullopt);
  EXPECT_EQ(pool.max_pending(), std::nullopt);
  const Stall stall(a());
  void* const pending = use_and_free(pool, kSize, a());
  EXPECT_NE(use_and_free(pool, kSize, b()), pending);
  EXPECT_EQ(pool.stats().waits, 0U);
}

TEST_P(AMiss, WaitsForAHoleWhoseLastFreeWasSmall) {
  const Pool pool = make_pool("max_pending=8M");
  use_and_free(pool, 256, b());
  const Stall stall(a());
  void* const large = pool.allocate(kSize, a());
  void* const last = pool.allocate(kMebibyte, a());
  pool.deallocate(large, a());
  pool.deallocate(last, a());
  EXPECT_EQ(use_and_free(pool, kSize, b()), large);
}

TEST_P(AMiss, TakesABlockThatOnlyAwaitsAnotherUserAtTheFirstTry) {
  const std::size_t size = scaled(128 * kMebibyte);
  const Pool pool = make_pool(knob("limit", 2 * size));
  const Buffer kept(pool, size, a());
  Buffer shared(pool, size, a());
  void* const block = shared.data();
  const Contents contents = fill(a(), shared);
  b().wait(a());
  delay(b(), milliseconds(100));
  check(b(), contents);
  shared.record_use(b());
  shared.reset();
  EXPECT_EQ(use_and_free(pool, size, a()), block);
}

TEST_P(AMiss, WaitsOnTheHostForAFreeThatRecordedNoEvent) {
  const Pool pool = make_pool();
  delay(a(), milliseconds(50));
  void* const pending = use_and_free(pool, kSize, a());
  pool.set_limit(kSize);  // Only now: near a limit, every free records an event.
  EXPECT_EQ(use_and_free(pool, kSize, b()), pending);
  EXPECT_EQ(pool.stats().waits, 0U);
}

TEST_P(AMiss, FailsInsteadWhenTheHostMayNotWait) {
  const Pool pool = make_pool("max_wait=0");
  Stall stall(a());
  void* const pending = use_and_free(pool, kSize, a());
  pool.set_limit(kSize);
  EXPECT_EQ(pool.try_allocate(kSize, b()), nullptr);
  EXPECT_FALSE(stall.is_over());
  stall.end();
  a().synchronize();
  EXPECT_EQ(use_and_free(pool, kSize, b()), pending);
}

TEST_P(AMiss, TakesIdleAndPendingMemoryFromTheOtherPoolsOfItsBudget) {
  const Budget budget(kSize);
  const Pool first(device(), budget, "mapping=on");
  const Pool second(device(), budget, "mapping=on");
  use_and_free(first, kSize, a());
  a().synchronize();
  delay(b(), milliseconds(50));
  use_and_free(second, kSize, b());
  EXPECT_EQ(reserved(first), 0U);
  use_and_free(first, kSize, a());
  EXPECT_EQ(reserved(second), 0U);
}

TEST(AMissOnAFullDevice, TakesAnotherPoolsIdleMemory) {
  const Device device(Backend::sim, 1);
  const Queue queue(device);
  const std::size_t size = device.memory_info().free_bytes / 4 * 3;
  const Pool first(device);
  const Pool second(device);
  Buffer held(first, size, queue);
  EXPECT_EQ(second.try_allocate(size, queue), nullptr);
  held.reset();
  const Buffer taken(second, size, queue);
  EXPECT_EQ(allocated(second), size);
  EXPECT_LT(reserved(first), size / 2);
}

// So many calls earn the thread the warm path, from which a miss takes a way of its own.
TEST_P(AMiss, OnTheWarmPathEndsAsAnyOther) {
  const Pool pool = make_pool(knob("limit", 2 * kSize));
  Buffer spare(pool, kSize, a());
  for (int pair = 0; pair < 1000; ++pair) pool.deallocate(pool.allocate(256, a()), a());
  std::vector<std::size_t> asked;
  pool.set_out_of_memory_handler([&](std::size_t size) {
    asked.push_back(size);
    spare.reset();
    return asked.size() == 1;
  });

  EXPECT_EQ(pool.allocate(0, a()), nullptr);
  EXPECT_TRUE(runs_out("size overflow", [&] { std::ignore = pool.allocate(SIZE_MAX, a()); }));
  const Buffer large(pool, kSize + 1, a());
  EXPECT_EQ(allocated(pool), kSize + 256);
  EXPECT_THROW(Buffer(pool, kSize, a()), OutOfMemory);
  EXPECT_EQ(asked, (std::vector{kSize + 1, kSize}));
}

using TheHandler = Api;

TEST_P(TheHandler, MayFreeBlocksUntilTheRequestFits) {
  const Pool pool = make_pool(knob("limit", 4 * kSize));
  std::vector<Buffer> spare(4);
  for (Buffer& buffer : spare) buffer = Buffer(pool, kSize, a());
  std::vector<std::size_t> asked;
  pool.set_out_of_memory_handler([&](std::size_t size) {
    asked.push_back(size);
    if (spare.empty()) return false;
    spare.pop_back();
    return true;
  });
  use_and_free(pool, 2 * kSize - 1, b());
  EXPECT_EQ(asked, std::vector(2, 2 * kSize - 1));
}

TEST_P(TheHandler, ComesLastMayGiveUpAndCanBeRemoved) {
  const Pool pool = make_pool(knob("limit", kSize));
  int calls = 0;
  pool.set_out_of_memory_handler([&](std::size_t) {
    ++calls;
    return false;
  });
  delay(a(), milliseconds(20));
  use_and_free(pool, kSize, a());
  const Buffer all(pool, kSize, b());
  EXPECT_EQ(calls, 0);
  EXPECT_THROW(Buffer(pool, kMebibyte, a()), OutOfMemory);
  EXPECT_EQ(calls, 1);
  pool.set_out_of_memory_handler({});
  EXPECT_THROW(Buffer(pool, kMebibyte, a()), OutOfMemory);
  EXPECT_EQ(calls, 1);
}

TEST_P(TheHandler, MayAllocateAndRaiseTheLimit) {
  const Pool pool = make_pool("limit=0");
  int calls = 0;
  pool.set_out_of_memory_handler([&](std::size_t size) {
    EXPECT_EQ(pool.try_allocate(size, a()), nullptr);
    pool.set_limit(size);
    return ++calls == 1;
  });
  use_and_free(pool, kSize, a());
  EXPECT_EQ(calls, 1);
}

TEST_P(TheHandler, MayThrow) {
  const Pool pool = make_pool(knob("limit", kSize));
  pool.set_out_of_memory_handler(
      [](std::size_t) -> bool { throw std::domain_error("the program's own"); });
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THROW(Buffer(pool, 2 * kSize, a()), std::domain_error);
  }
  EXPECT_NE(use_and_free(pool, kSize, a()), nullptr);
}

INSTANTIATE_TEST_SUITE_P(, AMiss, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, TheHandler, all_backends(), Api::name);

}  // namespace
}  // namespace streampool::test
