#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory_resource>
#include <string>
#include <vector>

#include "streampool/host_allocator.hpp"
#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {
namespace {

using testing::Each;
using testing::HasSubstr;

template <typename T>
using Vector = std::vector<T, HostAllocator<T>>;

bool is_in(const Pool& pool, const void* memory) {
  const std::optional<PointerInfo> info = pointer_info(memory);
  return info && info->pool == pool;
}

using HostAdapters = OnBackend;

TEST_P(HostAdapters, ServeContainersFromEveryKindThatTheHostCanTouch) {
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::write_combined, MemoryKind::shared,
                                MemoryKind::read_only_shared}) {
    SCOPED_TRACE(to_string(kind));
    const Pool pool(device(), kind);
    HostResource resource(pool);
    {
      const std::list<int, HostAllocator<int>> list(100, 7, HostAllocator<int>(pool));
      std::pmr::vector<std::pmr::string> texts(&resource);
      for (const int value : list) texts.emplace_back(100, '0' + value);
      EXPECT_TRUE(is_in(pool, &list.back()));
      EXPECT_TRUE(is_in(pool, texts.back().data()));
      EXPECT_THAT(texts, Each(std::pmr::string(100, '7')));
    }
    EXPECT_EQ(pool.stats().allocated_bytes, 0U);
  }
}

TEST_P(HostAdapters, RefuseMemoryThatTheHostCannotTouchAndAForeignQueue) {
  const Pool pinned(device(), MemoryKind::host);
  const Pool simulated(Device(Backend::sim), MemoryKind::host);
  EXPECT_TRUE(is_invalid("device memory", [] { HostResource{Pool(device())}; }));
  EXPECT_TRUE(is_invalid("device memory", [] { HostAllocator<int>{Pool(device())}; }));
  EXPECT_TRUE(is_invalid("simulated", [&] { HostResource{simulated}; }));
  EXPECT_TRUE(is_invalid("queue", [&] { HostResource(pinned, Queue(foreign_device())); }));
}

TEST_P(HostAdapters, KeepFreedMemoryFromTheHostUntilTheQueueHasReadIt) {
  constexpr std::size_t kCount = 1000;
  const Pool pool(device(), MemoryKind::host);
  const Queue queue(device());
  const HostAllocator<int> allocator(pool, queue);
  Vector<int> copy(kCount, allocator);

  Stall stall(queue);
  {
    const Vector<int> staging(kCount, 1, allocator);
    queue.copy(copy.data(), staging.data(), kCount * sizeof(int));
  }
  const std::vector<Vector<int>> later(100, Vector<int>(kCount, 2, allocator));
  EXPECT_FALSE(stall.is_over());
  stall.end();
  queue.synchronize();
  EXPECT_THAT(copy, Each(1));
}

TEST_P(HostAdapters, ReuseMemoryAtOnceWithoutAQueue) {
  const Pool pool(device(), MemoryKind::host, "limit=8M");
  HostResource resource(pool);
  for (int round = 0; round < 10; ++round) {
    resource.deallocate(resource.allocate(6 * kMebibyte), 6 * kMebibyte);
  }
  EXPECT_EQ(pool.stats().pending_bytes, 0U);
}

TEST_P(HostAdapters, GiveDistinctMemoryForEveryAlignmentAndSize) {
  const Pool pool(device(), MemoryKind::host);
  HostResource resource(pool);
  for (std::size_t alignment = 1; alignment <= 8 * kMebibyte; alignment *= 2) {
    for (const std::size_t size : {0, 1, 5000}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, aligned to " << alignment);
      const std::vector<void*> blocks{resource.allocate(size, alignment),
                                      resource.allocate(size, alignment)};
      EXPECT_NE(blocks[0], blocks[1]);
      for (void* const block : blocks) {
        auto* const bytes = static_cast<char*>(block);
        ASSERT_TRUE(is_in(pool, bytes + std::max<std::size_t>(size, 1) - 1) ||
                    (size == 0 && is_in(pool, bytes - 1)));
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0U);
        std::fill_n(bytes, size, 1);
        resource.deallocate(block, size, alignment);
      }
    }
  }
  struct alignas(4096) Page {};
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(Vector<Page>(1, HostAllocator<Page>(pool)).data()) %
                alignof(Page),
            0U);
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
}

TEST_P(HostAdapters, ThrowBadAllocPastTheLimitAndOnOverflow) {
  const Pool pool(device(), MemoryKind::host, "limit=2M");
  const HostAllocator<int> allocator(pool);
  HostResource resource(pool);
  const volatile std::size_t most = SIZE_MAX;  // The compiler would object to a constant.
  EXPECT_THROW((void)allocator.allocate(kMebibyte), OutOfMemory);
  EXPECT_THROW((void)allocator.allocate(most / sizeof(int) + 2), std::bad_array_new_length);
  EXPECT_THROW((void)resource.allocate(most), std::bad_alloc);
  EXPECT_THROW((void)resource.allocate(most, 4 * kMebibyte), std::bad_alloc);
}

TEST_P(HostAdapters, LogAFailedFree) {
  const HostAllocator<int> allocator(Pool(device(), MemoryKind::host));
  std::string log;
  set_log_callback([&](std::string_view message) { log = message; });
  int foreign = 0;
  allocator.deallocate(&foreign, 1);
  set_log_callback({});
  EXPECT_THAT(log, HasSubstr("foreign"));
}

TEST_P(HostAdapters, AreEqualWithTheSamePoolAndQueue) {
  const Pool pool(device(), MemoryKind::host);
  const Pool other(device(), MemoryKind::host);
  const Queue queue(device());
  EXPECT_TRUE(HostAllocator<int>(pool, queue) == HostAllocator<char>(pool, queue));
  EXPECT_TRUE(HostAllocator<int>(pool, queue) != HostAllocator<int>(pool));
  EXPECT_TRUE(HostAllocator<int>(pool) != HostAllocator<int>(other));
  EXPECT_TRUE(HostResource(pool) == HostResource(pool));
  EXPECT_FALSE(HostResource(pool, queue) == HostResource(pool, Queue(device())));
  EXPECT_FALSE(HostResource(pool) == *std::pmr::new_delete_resource());
}

TEST_P(HostAdapters, GoWithAMoveOrASwapButNotWithACopy) {
  const Pool first(device(), MemoryKind::host);
  const Pool second(device(), MemoryKind::host);
  {
    Vector<int> a(10, HostAllocator<int>(first));
    Vector<int> b(20, HostAllocator<int>(second));
    a = b;
    EXPECT_TRUE(is_in(first, a.data()));
    a.swap(b);
    EXPECT_TRUE(a.get_allocator() == HostAllocator<int>(second));
    const int* const data = b.data();
    a = std::move(b);
    EXPECT_EQ(a.data(), data);
  }
  EXPECT_EQ(first.stats().allocated_bytes + second.stats().allocated_bytes, 0U);
}

INSTANTIATE_TEST_SUITE_P(, HostAdapters, backends_with_bytes(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
