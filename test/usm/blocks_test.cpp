// Stream-ordered and synchronous calls, and what an address tells.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::array kSizes{std::size_t{1000}, 100 * kKibibyte + 1, 3 * kMebibyte};

using Blocks = EveryKind;

TEST_P(Blocks, AreReusedOnTheirQueueWithNoDriverCall) {
  const Pool pool = make_pool();
  for (const std::size_t size : kSizes) {
    void* const first = pool.allocate(size, a());
    a().memset(first, 1, size);
    expect_later(a(), first, size, 1);
    pool.deallocate(first, a());
    const std::uint64_t driver_calls = pool.stats().driver_calls;
    const Buffer second(pool, size, a());
    EXPECT_EQ(second.data(), first);
    EXPECT_EQ(pool.stats().driver_calls, driver_calls);
    a().memset(second.data(), 2, size);
  }
}

TEST_P(Blocks, ThatAwaitAQueueGoToNoOtherAndToNoSynchronousCall) {
  const Pool pool = make_pool();
  const Stall stall(a());
  for (const std::size_t size : kSizes) {
    Buffer pending(pool, size, a());
    void* const address = pending.data();
    a().memset(address, 1, size);
    pending.reset();
    const Buffer on_b(pool, size, b());
    const Buffer on_host = Buffer::for_host(pool, size, b());
    EXPECT_FALSE(overlap(address, on_b.data(), size));
    EXPECT_FALSE(overlap(address, on_host.data(), size));
  }
  EXPECT_FALSE(stall.is_over());
}

TEST_P(Blocks, ForTheHostWaitAtALimitAndKeepWhatTheHostWrites) {
  constexpr std::size_t kSize = 2 * kMebibyte;
  const Pool pool = make_pool("limit=2M");
  const bool host_writes = has_bytes() && kind() != MemoryKind::device;
  for (std::uint8_t round = 1; round <= 4; ++round) {
    const Buffer buffer = Buffer::for_host(pool, kSize, a());
    host_writes ? void(std::memset(buffer.data(), round, kSize))
                : a().memset(buffer.data(), round, kSize);
    a().submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
    expect_later(a(), buffer.data(), kSize, round);
  }
}

TEST_P(Blocks, MixSynchronousAndOrderedCalls) {
  const Pool pool = make_pool("limit=4M");
  constexpr std::size_t kSize = 4 * kMebibyte;
  void* const first = pool.allocate_sync(kSize);
  pool.deallocate(first, a());
  EXPECT_EQ(pool.allocate(kSize, a()), first);
  pool.deallocate_sync(first);
  EXPECT_EQ(pool.allocate_sync(kSize), first);
  pool.deallocate_sync(first);
  EXPECT_EQ(pool.allocate(kSize, b()), first);
  deallocate_sync(first);
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
  EXPECT_EQ(pool.allocate_sync(0), nullptr);
  pool.deallocate_sync(nullptr);
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "double free", [&] { pool.deallocate_sync(first); }));
}

TEST_P(Blocks, FreedSynchronouslyStillWaitForTheQueuesThatThePoolKnowsOf) {
  for (const std::size_t size : kSizes) {
    const Pool pool = make_pool();
    const Stall stall(a());
    void* const ordered = pool.allocate(size, a());
    void* const named = pool.allocate_sync(size);
    record_use(named, a());
    pool.deallocate_sync(named);
    EXPECT_FALSE(overlap(Buffer::for_host(pool, size, b()).data(), named, size));
    // An older driver's lists take events only in calls that pass them.
    if (device().backend() == Backend::level_zero) record_use(ordered, a());
    pool.deallocate_sync(ordered);
    const Buffer next = Buffer::for_host(pool, size, b());
    EXPECT_FALSE(overlap(Buffer::for_host(pool, size, b()).data(), ordered, size));
    EXPECT_FALSE(overlap(next.data(), ordered, size));
    EXPECT_FALSE(stall.is_over());
  }
}

TEST_P(Blocks, ComeFromOneDefaultPoolOfTheirKind) {
  const Pool pool = device().default_pool(kind());
  EXPECT_TRUE(device().supports(kind()));
  EXPECT_EQ(pool.kind(), kind());
  for (const MemoryKind other : kKinds) {
    EXPECT_EQ(pool == device().default_pool(other), other == kind());
  }
  const std::size_t before = pool.stats().allocated_bytes;
  void* const block = allocate(kMebibyte, kind(), a());
  EXPECT_EQ(pool.stats().allocated_bytes, before + kMebibyte);
  deallocate(block, b());
  EXPECT_EQ(pool.stats().allocated_bytes, before);
}

TEST_P(Blocks, AreFoundByAnyOfTheirAddresses) {
  const bool has_device = kind() != MemoryKind::host && kind() != MemoryKind::write_combined;
  for (const char* knobs : {"", "pooling=false"}) {
    const Pool pool = make_pool(knobs);
    for (const std::size_t size : kSizes) {
      const Buffer before(pool, size, a());
      Buffer buffer(pool, size, a());
      const Buffer after(pool, size, a());
      void* const base = buffer.data();
      for (const std::size_t offset : {std::size_t{0}, size / 2, size - 1}) {
        const std::optional<PointerInfo> info = pointer_info(at(base, offset));
        ASSERT_TRUE(info) << knobs << " " << size << " " << offset;
        EXPECT_EQ(std::tie(info->base, info->size, info->pool), std::tuple(base, size, pool));
        EXPECT_EQ(info->kind, kind());
        EXPECT_EQ(info->device, has_device ? std::optional(device()) : std::nullopt);
      }
      const std::optional<PointerInfo> beyond = pointer_info(at(base, size));
      EXPECT_TRUE(!beyond || beyond->base != base);
      EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "interior",
                             [&] { deallocate(at(base, 256), a()); }));
      buffer.reset();
      EXPECT_FALSE(pointer_info(base));
      EXPECT_FALSE(pointer_info(at(base, size - 1)));
    }
  }
}

using Addresses = EveryBackend;

TEST_P(Addresses, ThatAreNotTheLibrarysAreUnknown) {
  int local = 0;
  EXPECT_FALSE(pointer_info(&local));
  EXPECT_FALSE(pointer_info(nullptr));
  EXPECT_FALSE(pointer_info(reinterpret_cast<void*>(~std::uintptr_t{0})));
  EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "foreign", [&] { deallocate(&local, a()); }));
  EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "foreign", [&] { deallocate_sync(&local); }));
  deallocate(nullptr, a());
}

TEST_P(Addresses, OfStitchedBlocksWorkLikeAnyOthers) {
  constexpr std::size_t kHole = 4 * kMebibyte;
  const Pool pool(device(), "mapping=on,limit=24M");
  std::array<Buffer, 6> blocks;
  for (Buffer& block : blocks) block = Buffer(pool, kHole, a());
  for (const std::size_t index : {0, 2, 4}) blocks.at(index).reset();
  const Buffer stitched(pool, 3 * kHole, a());
  // A driver that maps no page twice has its pages made anew.
  if (GetParam() != Backend::level_zero) {
    EXPECT_EQ(pool.stats().stitches, 1U);
  }

  const std::optional<PointerInfo> info = pointer_info(at(stitched.data(), stitched.size() - 1));
  ASSERT_TRUE(info);
  EXPECT_EQ(std::tie(info->base, info->size), std::tuple(stitched.data(), stitched.size()));
  for (const std::size_t index : {1, 3, 5}) {
    const void* const after = at(blocks.at(index).data(), kHole);
    EXPECT_TRUE(!pointer_info(after) || pointer_info(after)->base == stitched.data());
  }
  const Bytes bytes = noise(stitched.size());
  a().copy(stitched.data(), bytes.data(), bytes.size());
  expect_later(a(), stitched.data(), bytes);
  a().memset(stitched.data(), 7, stitched.size());
  expect_later(a(), stitched.data(), stitched.size(), 7);
  finish();
}

TEST_P(Addresses, OfMappingsWorkLikeAnyOthers) {
  const std::size_t size =
      std::max(virtual_memory_info(device()).minimum_granularity, 2 * kMebibyte);
  const AddressRange range(device(), 3 * size);
  Mapping first(range, 0, PhysicalMemory(device(), size));
  Mapping second(range, size, PhysicalMemory(device(), size));
  const std::optional<PointerInfo> info = pointer_info(at(range.data(), size + 5));
  ASSERT_TRUE(info);
  EXPECT_EQ(std::tie(info->kind, info->base, info->size, info->device, info->pool),
            std::tuple(MemoryKind::device, second.data(), size, device(), std::nullopt));
  EXPECT_FALSE(pointer_info(at(range.data(), 2 * size)));
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "no pool", [&] { deallocate(first.data(), a()); }));

  a().memset(range.data(), 9, 2 * size);
  expect_later(a(), range.data(), 2 * size, 9);
  finish();
  second.unmap();
  EXPECT_FALSE(pointer_info(at(range.data(), size + 5)));
}

TEST_P(Addresses, OfAGrowableBufferAreOneBlock) {
  GrowableBuffer buffer(64 * kMebibyte, a());
  buffer.resize(kMebibyte);
  buffer.resize((5 * kMebibyte) + 1);
  const std::optional<PointerInfo> info = pointer_info(at(buffer.data(), 5 * kMebibyte));
  ASSERT_TRUE(info);
  EXPECT_EQ(std::tie(info->base, info->size), std::tuple(buffer.data(), buffer.size()));
  EXPECT_FALSE(pointer_info(at(buffer.data(), buffer.size())));
}

TEST_P(Addresses, OfPinnedMemoryAreNotRoundedToPowersOfTwo) {
  const Pool pool(device(), MemoryKind::host);
  pool.deallocate(pool.allocate(1025 * kMebibyte, a()), a());
  const Buffer first(pool, 500 * kMebibyte, a());
  const Buffer second(pool, 500 * kMebibyte, a());
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 1026 * kMebibyte);
  EXPECT_EQ(pool.stats().driver_calls, 1U);
}

INSTANTIATE_TEST_SUITE_P(, Blocks, every_kind(), EveryKind::name);
INSTANTIATE_TEST_SUITE_P(, Addresses, every_backend(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
