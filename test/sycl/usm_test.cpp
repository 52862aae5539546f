// The synchronous calls, the allocator, and what the CPU has to refuse.
#include <gtest/gtest.h>

#include <cstdint>
#include <list>
#include <numeric>
#include <utility>
#include <vector>

#include "test/sycl/fixture.hpp"

namespace streampool::test {
namespace {

using sycl::errc;

bool is_aligned(const void* block, std::size_t alignment) {
  return block != nullptr && reinterpret_cast<std::uintptr_t>(block) % alignment == 0;
}

TEST_F(Sycl, EachFormOfMallocGivesItsKindFromTheDefaultPool) {
  const std::vector<std::pair<Kind, void*>> blocks{
      {Kind::device, syclex::malloc_device(8, queue)},
      {Kind::device, syclex::malloc_device<double>(1, device, context)},
      {Kind::device, syclex::aligned_alloc_device<int>(1024, 2, queue)},
      {Kind::device, syclex::aligned_alloc_device(1024, 8, device, context)},
      {Kind::device, syclex::malloc<int>(2, queue, Kind::device)},
      {Kind::host, syclex::malloc_host<int>(2, queue)},
      {Kind::host, syclex::malloc_host(8, context)},
      {Kind::host, syclex::aligned_alloc_host(1024, 8, queue)},
      {Kind::host, syclex::aligned_alloc_host<int>(1024, 2, context)},
      {Kind::host, syclex::aligned_alloc(1024, 8, device, context, Kind::host)},
      {Kind::shared, syclex::malloc_shared<int>(2, queue)},
      {Kind::shared, syclex::malloc_shared(8, device, context)},
      {Kind::shared, syclex::aligned_alloc_shared(1024, 8, queue)},
      {Kind::shared, syclex::aligned_alloc_shared<int>(1024, 2, device, context)},
      {Kind::shared, syclex::aligned_alloc<int>(1024, 2, queue, Kind::shared)},
  };
  for (const Kind kind : {Kind::device, Kind::host, Kind::shared}) {
    EXPECT_EQ(default_pool(kind).get_used_size_current(), 40);
  }
  for (const auto& [kind, block] : blocks) {
    const char* const last = static_cast<char*>(block) + 7;
    EXPECT_EQ(sycl::get_pointer_type(last, context), kind);
    EXPECT_EQ(syclex::get_pointer_type(last, context), kind);
    EXPECT_EQ(syclex::get_pointer_device(last, context), device);
    EXPECT_EQ(syclex::get_pointer_type(last + 1, context), Kind::unknown);
    EXPECT_EQ(syclex::get_pointer_type(block, sycl::context(device)), Kind::unknown);
    syclex::free(block, context);
    EXPECT_EQ(syclex::get_pointer_type(last, context), Kind::unknown);
    EXPECT_TRUE(throws(errc::invalid, [&] { syclex::get_pointer_device(last, context); }));
  }
}

TEST_F(Sycl, AnyPowerOfTwoIsAnAlignment) {
  for (std::size_t alignment = 1; alignment <= 4 * kMiB; alignment *= 2) {
    void* const block = syclex::aligned_alloc_device(alignment, 100, queue);
    EXPECT_TRUE(is_aligned(block, alignment)) << alignment;
    syclex::free(block, queue);
  }
  struct alignas(4096) Page {};
  EXPECT_TRUE(is_aligned(syclex::malloc_shared<Page>(3, queue), 4096));
}

TEST_F(Sycl, MallocGivesNullWhereSyclsOwnDoes) {
  EXPECT_EQ(syclex::malloc_device(0, queue), nullptr);
  EXPECT_EQ(syclex::aligned_alloc_device(24, 8, queue), nullptr);
  EXPECT_EQ(syclex::malloc_device(SIZE_MAX, queue), nullptr);
  EXPECT_EQ(syclex::malloc_device<double>(SIZE_MAX / 8 + 2, queue), nullptr);
  const std::size_t most = device.get_info<sycl::info::device::max_mem_alloc_size>();
  EXPECT_EQ(syclex::malloc_device(most + 4 * kMiB, queue), nullptr);
  syclex::free(nullptr, queue);
}

TEST_F(Sycl, FreeAndTheQueriesTakeSyclsOwnAllocations) {
  void* const plain = sycl::malloc_shared(8, queue);
  EXPECT_EQ(syclex::get_pointer_type(plain, context), Kind::shared);
  EXPECT_EQ(syclex::get_pointer_device(plain, context), device);
  syclex::free(plain, queue);
  EXPECT_EQ(sycl::get_pointer_type(plain, context), Kind::unknown);
  auto annotated = syclex::malloc_device_annotated<int>(1, queue);
  syclex::free(annotated, queue);
  int ordinary = 0;
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::free(&ordinary, queue); }));
}

TEST_F(Sycl, ReadOnlySharedMemoryHasAPoolOfItsOwn) {
  void* const block =
      syclex::malloc_shared(8, queue, {sycl::ext::oneapi::property::usm::device_read_only()});
  EXPECT_EQ(syclex::get_pointer_type(block, context), Kind::shared);
  EXPECT_EQ(pointer_info(block)->kind, MemoryKind::read_only_shared);
  syclex::async_free(queue, block);
}

TEST_F(Sycl, AContainersElementsServeKernels) {
  using Shared = syclex::usm_allocator<int, Kind::shared, 1024>;
  {
    std::vector<int, Shared> values(1000, Shared(queue));
    EXPECT_TRUE(is_aligned(values.data(), 1024));
    EXPECT_EQ(default_pool(Kind::shared).get_used_size_current(), 4000);
    queue
        .parallel_for(values.size(),
                      [data = values.data()](sycl::id<1> i) { data[i] = static_cast<int>(i[0]); })
        .wait();
    EXPECT_EQ(std::accumulate(values.begin(), values.end(), 0), 499500);
    const std::list<int, syclex::usm_allocator<int, Kind::host>> nodes({1, 2}, queue);
    EXPECT_EQ(sycl::get_pointer_type(&nodes.back(), context), Kind::host);
  }
  EXPECT_EQ(default_pool(Kind::shared).get_used_size_current(), 0);
  EXPECT_TRUE(Shared(queue) == Shared(context, device));
  EXPECT_TRUE(Shared(queue) != Shared(sycl::context(device), device));
  EXPECT_TRUE(
      throws(errc::memory_allocation, [&] { std::ignore = Shared(queue).allocate(SIZE_MAX); }));
}

TEST_F(Sycl, ADeviceWithoutVirtualMemorySaysSo) {
  if (device.has(sycl::aspect::ext_oneapi_virtual_mem)) GTEST_SKIP() << "the device has it";
  const auto mode = syclex::address_access_mode::read;
  void* const start = reinterpret_cast<void*>(2 * kMiB);
  for (const auto& call : std::vector<std::function<void()>>{
           [&] { syclex::get_mem_granularity(context); },
           [&] { syclex::get_mem_granularity(device, context, syclex::granularity_mode::minimum); },
           [&] { syclex::reserve_virtual_mem(2 * kMiB, context); },
           [&] { syclex::physical_mem(queue, 2 * kMiB); },
           [&] { syclex::set_access_mode(start, 2 * kMiB, mode, context); },
           [&] { syclex::get_access_mode(start, 2 * kMiB, context); },
           [&] { syclex::unmap(start, 2 * kMiB, context); },
           [&] { syclex::free_virtual_mem(2 * kMiB, 2 * kMiB, context); },
           [&] { std::ignore = limited_pool(kMiB, Kind::device, "mapping=on"); }}) {
    EXPECT_TRUE(throws(errc::feature_not_supported, call));
  }
}

TEST_F(Sycl, TheHintsForCopiesAreHarmless) {
  const std::vector<std::uint8_t> bytes(8192, 7);
  void* const block = syclex::malloc_device(bytes.size(), queue);
  syclex::prepare_for_device_copy(bytes.data(), bytes.size(), queue);
  queue.memcpy(block, bytes.data(), bytes.size()).wait();
  syclex::release_from_device_copy(bytes.data(), queue);
  EXPECT_TRUE(holds_only(queue, block, bytes.size(), 7));
}

}  // namespace
}  // namespace streampool::test
