// Pools' properties and lives.
#include <algorithm>

#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

using Pools = EveryKind;

TEST_P(Pools, WithZeroInitClearReusedBlocksToo) {
  for (const char* knobs : {"zero_init=true", "zero_init=true,pooling=false"}) {
    const Pool pool = make_pool(knobs);
    for (const std::size_t size : {std::size_t{1001}, kMebibyte + 3}) {
      for (int round = 0; round < 4; ++round) {
        const Buffer buffer =
            round < 2 ? Buffer(pool, size, a()) : Buffer::for_host(pool, size, a());
        expect_later(a(), buffer.data(), size, 0);
        a().memset(buffer.data(), 0xAB, size);
        if (round > 0) finish();
      }
    }
  }
}

TEST_P(Pools, KeepABlockThatIsStillToBeClearedFromOtherQueues) {
  const Pool pool = make_pool("zero_init=true");
  const Stall stall(a());
  void* const unused = pool.allocate(kMebibyte, a());
  pool.deallocate(unused, b());
  const Buffer next(pool, kMebibyte, b());
  EXPECT_FALSE(overlap(next.data(), unused, kMebibyte));
}

TEST_P(Pools, CountPeaksUntilTheyAreReset) {
  const Pool pool = make_pool();
  Buffer large(pool, 8 * kMebibyte, a());
  const Buffer kept(pool, 512, a());
  // Blocks that never leave the queue's cache count too.
  pool.deallocate(pool.allocate(512, a()), a());
  large.reset();
  PoolStats stats = pool.stats();
  EXPECT_EQ(stats.allocated_bytes, 512U);
  EXPECT_EQ(stats.peak_allocated_bytes, (8 * kMebibyte) + 1024);

  finish();
  EXPECT_EQ(pool.trim(), 8 * kMebibyte);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, stats.reserved_bytes);
  pool.reset_peaks();
  stats = pool.stats();
  EXPECT_EQ(stats.peak_allocated_bytes, 512U);
  EXPECT_EQ(stats.peak_reserved_bytes, stats.reserved_bytes);
}

TEST_P(Pools, KeepToTheirThresholdAndLimit) {
  const Pool pool = make_pool("release_threshold=4M,limit=8M,max_wait=0");
  EXPECT_EQ(pool.release_threshold(), 4 * kMebibyte);
  const auto reserved_after_use = [&] {
    {
      const Buffer first(pool, 4 * kMebibyte, a());
      const Buffer second(pool, 4 * kMebibyte, a());
      EXPECT_TRUE(runs_out("limit of 8.0 MiB", [&] { std::ignore = pool.allocate(1, a()); }));
    }
    finish();
    return pool.stats().reserved_bytes;
  };
  EXPECT_EQ(reserved_after_use(), 4 * kMebibyte);
  pool.set_release_threshold(8 * kMebibyte);
  EXPECT_EQ(reserved_after_use(), 8 * kMebibyte);
}

TEST_P(Pools, MayBeReadOnly) {
  EXPECT_EQ(make_pool().is_read_only(), kind() == MemoryKind::read_only_shared);
  const Pool pool = make_pool("read_only=true");
  EXPECT_TRUE(pool.is_read_only());
  EXPECT_EQ(pool.kind(), kind() == MemoryKind::shared ? MemoryKind::read_only_shared : kind());
  const Buffer buffer(pool, 4096, a());
  const Bytes bytes = noise(buffer.size());
  a().copy(buffer.data(), bytes.data(), bytes.size());
  expect_later(a(), buffer.data(), bytes);
  finish();
}

TEST_P(Pools, AreDroppedWithoutBlockingAndLiveOnForTheirBlocks) {
  Stall stall(a());
  void* block = nullptr;
  {
    const Pool pool = make_pool();
    block = pool.allocate(2 * kMebibyte, a());
    pool.deallocate_sync(pool.allocate_sync(4 * kMebibyte));
  }
  b().synchronize();
  a().memset(block, 5, 2 * kMebibyte);
  expect_later(a(), block, 2 * kMebibyte, 5);
  EXPECT_EQ(pointer_info(block).value().pool.value().stats().allocated_bytes, 2 * kMebibyte);
  deallocate(block, a());
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "double free", [&] { deallocate(block, a()); }));
  EXPECT_FALSE(stall.is_over());
  stall.end();
  finish();
  EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "no pool", [&] { deallocate(block, a()); }));
}

TEST_P(Pools, WithoutPoolingGiveEachBlockBackOnceItsWorkIsDone) {
  const Pool pool = make_pool("pooling=false");
  Stall stall(a());
  void* const block = pool.allocate(1000, a());
  EXPECT_EQ(pool.stats().reserved_bytes, 1024U);
  a().memset(block, 3, 1000);
  expect_later(a(), block, 1000, 3);
  pool.deallocate(block, a());
  EXPECT_EQ(pool.trim(), 0U);
  void* const aligned = pool.allocate(1000, b(), 4096);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned) % 4096, 0U);
  EXPECT_FALSE(stall.is_over());
  stall.end();
  pool.deallocate(aligned, b());
  finish();
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
  pool.deallocate_sync(pool.allocate_sync(1000));
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
  EXPECT_EQ(pool.stats().driver_calls, 6U);
}

TEST_P(Pools, WithoutPoolingWaitForFreesAtTheirLimit) {
  const Pool pool = make_pool("pooling=false,limit=1M");
  for (std::uint8_t round = 1; round <= 3; ++round) {
    const Buffer buffer(pool, kMebibyte, a());
    a().memset(buffer.data(), round, kMebibyte);
    expect_later(a(), buffer.data(), kMebibyte, round);
    EXPECT_TRUE(runs_out("limit", [&] { std::ignore = pool.allocate(1, b()); }));
  }
}

TEST_P(Pools, OverABlockUseAllOfItAndNoMore) {
  constexpr std::size_t kSize = kMebibyte;
  const Pool outer = make_pool();
  const Buffer neighbour(outer, 300 * kKibibyte + 256, a());
  const Buffer lent = Buffer::for_host(outer, kSize, a());
  void* part = nullptr;
  {
    const Pool pool = Pool::over(device(), kind(), lent.data(), kSize, "zero_init=true,max_wait=0");
    EXPECT_EQ(std::tuple(pool.limit(), pool.release_threshold()), std::tuple(kSize, kSize));
    Buffer whole(pool, kSize, a());
    EXPECT_EQ(whole.data(), lent.data());
    EXPECT_EQ(pointer_info(whole.data()).value().pool, pool);
    EXPECT_TRUE(runs_out("limit of 1.0 MiB", [&] { std::ignore = pool.allocate(1, a()); }));
    a().memset(whole.data(), 1, kSize);
    whole.reset();
    finish();
    EXPECT_EQ(pool.trim(), 0U);

    part = pool.allocate(100, a());
    EXPECT_TRUE(part >= lent.data() && part < at(lent.data(), kSize));
    expect_later(a(), part, 100, 0);
    const Buffer aligned(pool, 100, a(), 64 * kKibibyte);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned.data()) % (64 * kKibibyte), 0U);
    EXPECT_TRUE(is_refused(ErrorCode::unsupported, "own memory", [&] { pool.set_limit(kSize); }));
  }
  EXPECT_EQ(pointer_info(at(part, 99)).value().base, part);
  deallocate(part, a());
  EXPECT_EQ(pointer_info(part).value().pool, outer);
  EXPECT_EQ(outer.stats().allocated_bytes, neighbour.size() + kSize);
}

TEST_P(Pools, OverABlockRefuseTheWrongMemory) {
  const Buffer lent(make_pool(), kMebibyte, a());
  const auto over = [&](MemoryKind wanted, std::size_t offset, std::size_t size) {
    return [=, this, &lent] { Pool::over(device(), wanted, at(lent.data(), offset), size); };
  };
  const MemoryKind other = kind() == MemoryKind::device ? MemoryKind::host : MemoryKind::device;
  EXPECT_TRUE(is_invalid("wrong kind", over(other, 0, kMebibyte)));
  EXPECT_TRUE(is_invalid("one live block", over(kind(), 256, kMebibyte)));
  EXPECT_TRUE(is_invalid("64 KiB", over(kind(), 0, 4096)));
  EXPECT_TRUE(is_invalid("null", [&] { Pool::over(device(), kind(), nullptr, kMebibyte); }));
  const Device foreign(device().backend() == Backend::sim ? Backend::host : Backend::sim);
  EXPECT_TRUE(
      is_invalid("another device", [&] { Pool::over(foreign, kind(), lent.data(), kMebibyte); }));

  const Pool upper = Pool::over(device(), kind(), at(lent.data(), kMebibyte / 2), kMebibyte / 2);
  EXPECT_TRUE(is_invalid("lent to a pool already", over(kind(), kMebibyte / 2, kMebibyte / 2)));
  EXPECT_TRUE(is_invalid("lent to a pool already", over(kind(), 0, kMebibyte)));
  EXPECT_NO_THROW(over(kind(), 0, kMebibyte / 2)());
}

TEST(PoolsOverMemory, TakeOrdinaryMemoryAtAnyAddressAndNest) {
  const Device device(Backend::host);
  Bytes memory(kMebibyte);
  const Pool outer = Pool::over(device, MemoryKind::host, &memory[1], memory.size() - 2);
  void* const lent = outer.allocate_sync(kMebibyte / 2);
  const Pool inner = Pool::over(device, MemoryKind::host, lent, kMebibyte / 2);
  std::vector<void*> blocks;
  for (const Pool& pool : {outer, inner}) {
    const Queue queue(device);
    while (void* const block = pool.try_allocate(40 * kKibibyte, queue)) blocks.push_back(block);
  }
  std::ranges::sort(blocks);
  EXPECT_EQ(blocks.size(), 24U);
  EXPECT_GT(blocks.front(), memory.data());
  EXPECT_LT(at(blocks.back(), 40 * kKibibyte), &memory.back() + 1);
  EXPECT_EQ(std::ranges::adjacent_find(
                blocks, [](void* one, void* next) { return overlap(one, next, 40 * kKibibyte); }),
            blocks.end());
  for (void* block : blocks) deallocate_sync(block);
  EXPECT_EQ(inner.stats().allocated_bytes, 0U);
  EXPECT_EQ(outer.stats().allocated_bytes, kMebibyte / 2);
  outer.deallocate_sync(lent);
}

TEST(PoolsOverMemory, ServeEverySmallSizeFromTheLeastMemory) {
  const Device device(Backend::host);
  Bytes memory(kMebibyte);
  const Pool pool = Pool::over(device, MemoryKind::host, memory.data(), memory.size(), "limit=64K");
  for (std::size_t size = 1; size < 63 * kKibibyte; size += 1000) {
    void* const block = pool.allocate_sync(size);
    EXPECT_LE(at(block, size), &memory[64 * kKibibyte]);
    pool.deallocate_sync(block);
  }
}

TEST(Kinds, ThatDoNotExistAreRefused) {
  const Device device(Backend::host);
  const auto none = static_cast<MemoryKind>(5);
  EXPECT_TRUE(is_invalid("memory kind number 5", [&] { Pool(device, none); }));
  EXPECT_TRUE(is_invalid("memory kind number 5", [&] { std::ignore = device.default_pool(none); }));
  EXPECT_TRUE(
      is_invalid("memory kind number 5", [&] { std::ignore = allocate(1, none, Queue(device)); }));
}

TEST(Log, HearsOfFailuresInDestructors) {
  const Queue queue{Device(Backend::host)};
  std::vector<std::string> messages;
  const auto fail = [&] {
    const Buffer buffer(512, queue);
    deallocate(buffer.data(), queue);
  };
  set_log_callback([&](std::string_view message) { messages.emplace_back(message); });
  testing::internal::CaptureStderr();
  fail();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  set_log_callback({});
  testing::internal::CaptureStderr();
  fail();
  ASSERT_EQ(messages.size(), 1U);
  EXPECT_TRUE(messages[0].starts_with("freeing a buffer: pointer"));
  EXPECT_EQ(testing::internal::GetCapturedStderr().find("streampool: freeing a buffer"), 0U);
}

INSTANTIATE_TEST_SUITE_P(, Pools, every_kind(), EveryKind::name);

}  // namespace
}  // namespace streampool::test
