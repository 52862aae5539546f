// Devices, queues, pools and buffers in ordinary use.
#include <algorithm>
#include <bit>
#include <new>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "test/api/fixture.hpp"

namespace streampool::test {
namespace {

using Devices = Api;

TEST_P(Devices, DescribeThemselves) {
  EXPECT_EQ(device().backend(), GetParam());
  EXPECT_EQ(device().ordinal(), 0);
  EXPECT_NE(device().name(), "");
  EXPECT_EQ(device().native() != nullptr, GetParam() == Backend::cuda);
  const MemoryInfo info = device().memory_info();
  EXPECT_GT(info.free_bytes, 0U);
  EXPECT_LE(info.free_bytes, info.total_bytes);
}

TEST_P(Devices, AreTheSameHoweverOftenOpened) {
  EXPECT_EQ(device(), Device(GetParam(), 0));
  EXPECT_NE(device(), foreign_device());
  EXPECT_EQ(a().device(), device());
  EXPECT_EQ(Pool(device()).device(), device());
}

TEST_P(Devices, HaveOneDefaultPool) {
  const Pool pool = device().default_pool();
  EXPECT_EQ(pool, device().default_pool());
  EXPECT_NE(pool, Pool(device()));
  const std::size_t before = allocated(pool);
  const Buffer buffer(kMebibyte, a());
  EXPECT_EQ(allocated(pool), before + kMebibyte);
}

using Queues = Api;

TEST_P(Queues, RunTasksInOrder) {
  std::vector<int> order;
  for (const int task : {1, 2, 3}) a().submit([&order, task] { order.push_back(task); });
  a().synchronize();
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

TEST_P(Queues, WaitForEachOtherWithoutTheHost) {
  Stall stall(a());
  b().wait(a());
  bool came_after = false;
  b().submit([&] { came_after = stall.is_over(); });
  EXPECT_FALSE(stall.is_over());
  stall.end();
  b().synchronize();
  EXPECT_TRUE(came_after);
}

TEST_P(Queues, AreWrappedWithoutACopyAndShareTheirCache) {
  const Queue wrapped = Queue::wrap(device(), a().native());
  EXPECT_EQ(wrapped.native(), a().native());
  EXPECT_EQ(wrapped, a());
  EXPECT_NE(wrapped, b());

  const Pool pool = make_pool();
  const Stall stall(a());
  for (const std::size_t size : {kKibibyte, 4 * kMebibyte}) {
    void* const freed = use_and_free(pool, size, a());
    EXPECT_EQ(use_and_free(pool, size, wrapped), freed);
  }
  EXPECT_EQ(pool.stats().waits, 0U);
}

using Pools = Api;

TEST_P(Pools, CountWhatTheyHold) {
  const Pool pool = make_pool();
  EXPECT_TRUE(is_unchanged(pool, {}));
  void* const large = pool.allocate(8 * kMebibyte, a());
  EXPECT_EQ(allocated(pool), 8 * kMebibyte);
  EXPECT_EQ(reserved(pool), 8 * kMebibyte);
  EXPECT_GT(pool.stats().driver_calls, 0U);
  void* const small = pool.allocate(1, a());
  EXPECT_EQ(allocated(pool), 8 * kMebibyte + default_alignment);

  PoolStats expected = pool.stats();
  EXPECT_EQ(expected.peak_reserved_bytes, expected.reserved_bytes);
  pool.deallocate(large, b());
  pool.deallocate(small, b());
  expected.allocated_bytes = 0;
  EXPECT_TRUE(is_unchanged(pool, expected));
}

TEST_P(Pools, HonourEveryAlignment) {
  for (const char* const knobs : {"mapping=on", "mapping=off"}) {
    const Pool pool(device(), knobs);
    std::vector<Buffer> buffers;
    std::vector<Contents> filled;
    for (std::size_t alignment = 1; alignment <= 2 * kMebibyte; alignment *= 2) {
      for (const std::size_t size : {1U, 1000U, 5000U, 32'768U, 100'000U, 3'000'001U}) {
        const Buffer& buffer = buffers.emplace_back(pool, size, a(), alignment);
        EXPECT_EQ(
            std::bit_cast<std::uintptr_t>(buffer.data()) % std::max(alignment, default_alignment),
            0U)
            << size << " bytes at " << alignment << " with " << knobs;
        filled.push_back(fill(a(), buffer));
      }
    }
    for (const Contents& contents : filled) check(a(), contents);
  }
}

TEST_P(Pools, TryAllocateGivesNullWhereAllocateThrows) {
  static_assert(std::is_base_of_v<std::bad_alloc, OutOfMemory>);
  const Pool pool = make_pool("limit=4M");
  void* const block = pool.try_allocate(4 * kMebibyte, a());
  ASSERT_NE(block, nullptr);
  check(a(), fill(a(), block, 4 * kMebibyte));
  EXPECT_EQ(stderr_of([&] { EXPECT_EQ(pool.try_allocate(kMebibyte, a()), nullptr); }), "");
  EXPECT_TRUE(runs_out("1048576 bytes", [&] { std::ignore = pool.allocate(kMebibyte, a()); }));
  pool.deallocate(block, a());
}

TEST_P(Pools, LeaveTheDriverAloneForSizesOffTheAlignmentGrid) {
  const Pool pool(device());
  const auto iterate = [&] {
    const Buffer first(pool, 1032, a());
    const Buffer second(pool, 1032, a());
  };
  iterate();
  iterate();
  const PoolStats warm = pool.stats();
  for (int iteration = 2; iteration < 1000; ++iteration) iterate();
  EXPECT_TRUE(is_unchanged(pool, warm));
}

TEST_P(Pools, GiveNullForNoBytesAndIgnoreNull) {
  const Pool pool(device());
  for (int request = 0; request < 1000; ++request) {
    void* const block = pool.allocate(0, a());
    ASSERT_EQ(block, nullptr);
    pool.record_use(block, b());
    pool.deallocate(block, a());
  }
  EXPECT_EQ(pool.try_allocate(0, a()), nullptr);
  EXPECT_EQ(Buffer(pool, 0, a()).data(), nullptr);
  EXPECT_TRUE(is_unchanged(pool, {}));
}

using Buffers = Api;

TEST_P(Buffers, FreeTheirBlockOnce) {
  const Pool pool(device());
  Buffer buffer(pool, 1000, a());
  EXPECT_EQ(buffer.size(), 1000U);
  EXPECT_EQ(buffer.data<float>(), buffer.data());
  EXPECT_EQ(allocated(pool), 1024U);
  for (int reset = 0; reset < 2; ++reset) {
    EXPECT_EQ(stderr_of([&] { buffer.reset(); }), "");
    EXPECT_EQ(buffer.data(), nullptr);
    EXPECT_EQ(buffer.size(), 0U);
    EXPECT_EQ(allocated(pool), 0U);
  }
}

TEST_P(Buffers, HandTheirBlockOverWhenMoved) {
  static_assert(std::is_nothrow_move_constructible_v<Buffer>);
  static_assert(!std::is_copy_constructible_v<Buffer>);
  const Pool pool(device());
  Buffer first(pool, kKibibyte, a());
  void* const block = first.data();
  Buffer second(std::move(first));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_EQ(first.data(), nullptr);
  EXPECT_EQ(second.data(), block);

  Buffer third(pool, kMebibyte, b());
  third = std::move(second);
  third = std::move(*std::launder(&third));
  EXPECT_EQ(third.data(), block);
  EXPECT_EQ(third.size(), kKibibyte);
  EXPECT_EQ(allocated(pool), kKibibyte);
}

TEST_P(Buffers, FreeOnTheQueueThatWasSetLast) {
  const Pool pool = make_pool();
  Buffer buffer(pool, 4 * kMebibyte, a());
  void* const block = buffer.data();
  const Stall stall(b());
  check(b(), fill(b(), buffer));
  buffer.set_queue(b());
  buffer.reset();
  EXPECT_FALSE(overlap(use_and_free(pool, 4 * kMebibyte, a()), block, 4 * kMebibyte));
}

INSTANTIATE_TEST_SUITE_P(, Devices, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, Queues, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, Pools, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, Buffers, all_backends(), Api::name);

}  // namespace
}  // namespace streampool::test
