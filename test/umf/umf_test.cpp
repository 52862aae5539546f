// UMF's own library drives the pool, over its own providers.
#include "streampool/umf.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <umf/experimental/ctl.h>
#include <umf/memory_pool.h>
#include <umf/providers/provider_fixed_memory.h>
#include <umf/providers/provider_os_memory.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <thread>
#include <vector>

#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

using testing::HasSubstr;

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr umf_result_t kOk = UMF_RESULT_SUCCESS;

bool holds(const void* block, std::size_t size, char value) {
  return std::ranges::all_of(std::span(static_cast<const char*>(block), size),
                             [&](char byte) { return byte == value; });
}

std::atomic<std::size_t> provided_bytes;
std::atomic<umf_result_t> provider_failure;

/// UMF's OS provider, counted, and failing on demand.
umf_memory_provider_ops_t watched_ops() {
  umf_memory_provider_ops_t ops = *umfOsMemoryProviderOps();
  ops.alloc = [](void* provider, std::size_t size, std::size_t alignment, void** memory) {
    if (provider_failure != kOk) return provider_failure.load();
    const umf_result_t result = umfOsMemoryProviderOps()->alloc(provider, size, alignment, memory);
    if (result == kOk) provided_bytes += size;
    return result;
  };
  ops.free = [](void* provider, void* memory, std::size_t size) {
    provided_bytes -= size;
    return umfOsMemoryProviderOps()->free(provider, memory, size);
  };
  return ops;
}

class Umf : public testing::Test {
 protected:
  void SetUp() override {
    provider_failure = kOk;
    const umf_memory_provider_ops_t ops = watched_ops();
    umf_os_memory_provider_params_handle_t params = nullptr;
    ASSERT_EQ(umfOsMemoryProviderParamsCreate(&params), kOk);
    ASSERT_EQ(umfMemoryProviderCreate(&ops, params, &provider), kOk);
    umfOsMemoryProviderParamsDestroy(params);
    ASSERT_EQ(umfPoolCreate(umf::pool_ops(), provider, nullptr, 0, &pool), kOk);
  }

  void TearDown() override {
    destroy_pool();
    EXPECT_EQ(umfMemoryProviderDestroy(provider), kOk);
    EXPECT_EQ(provided_bytes, 0U);
    EXPECT_TRUE(all_pools().empty());
  }

  void destroy_pool() {
    if (pool != nullptr) {
      EXPECT_EQ(umfPoolDestroy(std::exchange(pool, nullptr)), kOk);
    }
  }

  umf_result_t recreate(const umf::PoolParams& params) {
    destroy_pool();
    return umfPoolCreate(umf::pool_ops(), provider, &params, 0, &pool);
  }

  /// The error of an allocation that gave `block`.
  umf_result_t failure_of(const void* block) {
    return block == nullptr ? umfPoolGetLastAllocationError(pool) : kOk;
  }

  umf_memory_provider_handle_t provider = nullptr;
  umf_memory_pool_handle_t pool = nullptr;
};

TEST_F(Umf, ThePoolHasItsNameWithOrWithoutAnInstance) {
  const char* name = nullptr;
  EXPECT_EQ(umfPoolGetName(pool, &name), kOk);
  EXPECT_STREQ(name, "streampool");
  name = nullptr;
  EXPECT_EQ(umf::pool_ops()->get_name(nullptr, &name), kOk);
  EXPECT_STREQ(name, "streampool");
}

TEST_F(Umf, BlocksComeFromTheEngineAndUmfFindsTheirPool) {
  for (const std::size_t size : {std::size_t{1}, std::size_t{40000}, 5 * kMiB}) {
    auto* const block = static_cast<char*>(std::memset(umfPoolMalloc(pool, size), 1, size));
    EXPECT_EQ(pointer_info(block).value().pool->stats().requested_bytes, size);
    umf_memory_pool_handle_t found = nullptr;
    EXPECT_EQ(umfPoolByPtr(block + size - 1, &found), kOk);
    EXPECT_EQ(found, pool);
    std::size_t usable = 0;
    EXPECT_EQ(umfPoolMallocUsableSize(pool, block, &usable), kOk);
    EXPECT_EQ(usable, size);
    EXPECT_EQ(umfFree(block), kOk);
    EXPECT_EQ(umfPoolMalloc(pool, size), block);
    EXPECT_EQ(umfPoolFree(pool, block), kOk);
  }
  EXPECT_EQ(umfPoolMalloc(pool, 0), nullptr);
  EXPECT_EQ(umfPoolFree(pool, nullptr), kOk);
}

TEST_F(Umf, CallocClearsAReusedBlock) {
  void* const dirty = std::memset(umfPoolMalloc(pool, 1000), 1, 1000);
  umfFree(dirty);
  ASSERT_EQ(umfPoolCalloc(pool, 250, 4), dirty);
  EXPECT_TRUE(holds(dirty, 1000, 0));
  EXPECT_EQ(umfPoolCalloc(pool, 5, 0), nullptr);
  EXPECT_EQ(failure_of(umfPoolCalloc(pool, SIZE_MAX / 2 + 2, 2)),
            UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY);
}

TEST_F(Umf, ReallocKeepsTheBytesAndOnFailureTheBlock) {
  void* block = std::memset(umfPoolRealloc(pool, nullptr, 1000), 7, 1000);
  EXPECT_EQ(umfPoolRealloc(pool, block, 900), block);
  block = umfPoolRealloc(pool, block, 3 * kMiB);
  EXPECT_TRUE(holds(block, 900, 7));
  EXPECT_EQ(failure_of(umfPoolRealloc(pool, block, SIZE_MAX)), UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY);
  block = umfPoolRealloc(pool, block, 10);
  EXPECT_TRUE(holds(block, 10, 7));
  const Pool engine = all_pools().at(0);
  EXPECT_EQ(engine.stats().requested_bytes, 10U);
  EXPECT_EQ(umfPoolRealloc(pool, block, 0), nullptr);
  EXPECT_EQ(engine.stats().requested_bytes, 0U);
}

TEST_F(Umf, AlignmentsArePowersOfTwoUpTo2MiB) {
  for (std::size_t alignment = 1; alignment <= 2 * kMiB; alignment *= 2) {
    void* const block = umfPoolAlignedMalloc(pool, 100, alignment);
    ASSERT_NE(block, nullptr);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0U);
  }
  EXPECT_NE(umfPoolAlignedMalloc(pool, 100, 0), nullptr);
  for (const std::size_t alignment : {std::size_t{24}, 4 * kMiB}) {
    EXPECT_EQ(failure_of(umfPoolAlignedMalloc(pool, 100, alignment)),
              UMF_RESULT_ERROR_INVALID_ALIGNMENT);
  }
}

TEST_F(Umf, OnlyALiveBlockOfThePoolIsTaken) {
  umf_memory_pool_handle_t other = nullptr;
  ASSERT_EQ(umfPoolCreate(umf::pool_ops(), provider, nullptr, UMF_POOL_CREATE_FLAG_DISABLE_TRACKING,
                          &other),
            kOk);
  auto* const live = static_cast<char*>(umfPoolMalloc(pool, 1000));
  void* const freed = umfPoolMalloc(pool, 1000);
  umfFree(freed);
  std::size_t size = 0;
  for (void* const bad : std::array<void*, 4>{live + 256, freed, umfPoolMalloc(other, 1), &size}) {
    EXPECT_EQ(umfPoolFree(pool, bad), UMF_RESULT_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(umfPoolMallocUsableSize(pool, bad, &size), UMF_RESULT_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(failure_of(umfPoolRealloc(pool, bad, 1)), UMF_RESULT_ERROR_INVALID_ARGUMENT);
  }
  EXPECT_EQ(umfPoolMallocUsableSize(pool, live, nullptr), UMF_RESULT_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(umfPoolDestroy(other), kOk);
}

TEST_F(Umf, KnobsApplyAndEachThreadHasItsLastError) {
  EXPECT_EQ(recreate({.knobs = "limt=4M"}), UMF_RESULT_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(umf::last_error(), HasSubstr("limt"));
  EXPECT_EQ(recreate({.memory = {static_cast<MemoryKind>(99)}}), UMF_RESULT_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(recreate({.knobs = "limit=50%", .memory = {.total_bytes = 8 * kMiB}}), kOk);
  EXPECT_NE(umfPoolMalloc(pool, 4 * kMiB), nullptr);
  EXPECT_EQ(umfPoolMalloc(pool, 1), nullptr);
  std::jthread([&] {
    EXPECT_EQ(failure_of(umfPoolAlignedMalloc(pool, 1, 3)), UMF_RESULT_ERROR_INVALID_ALIGNMENT);
  }).join();
  EXPECT_EQ(umfPoolGetLastAllocationError(pool), UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY);
  EXPECT_THAT(umf::last_error(), HasSubstr("a limit of 4.0 MiB"));
}

TEST_F(Umf, AProvidersFailureIsPassedOn) {
  for (const umf_result_t failure :
       {UMF_RESULT_ERROR_OUT_OF_HOST_MEMORY, UMF_RESULT_ERROR_MEMORY_PROVIDER_SPECIFIC,
        UMF_RESULT_ERROR_OUT_OF_RESOURCES}) {
    provider_failure = failure;
    EXPECT_EQ(failure_of(umfPoolMalloc(pool, 1)), failure);
  }
  EXPECT_THAT(umf::last_error(), HasSubstr("the provider gave umf_result_t 8"));
  provider_failure = kOk;
  EXPECT_NE(umfPoolMalloc(pool, 1), nullptr);
}

TEST_F(Umf, DeviceMemoryIsNeverTouched) {
  ASSERT_EQ(recreate({.memory = {MemoryKind::device}}), kOk);
  void* const block = umfPoolMalloc(pool, 100);
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(failure_of(umfPoolCalloc(pool, 1, 1)), UMF_RESULT_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(failure_of(umfPoolRealloc(pool, block, 1000)), UMF_RESULT_ERROR_NOT_SUPPORTED);
}

#if UMF_POOL_OPS_VERSION_CURRENT >= UMF_MAKE_VERSION(1, 1)
TEST_F(Umf, TrimGivesMemoryBackToTheProvider) {
  for (void* const block : {umfPoolMalloc(pool, 4 * kMiB), umfPoolMalloc(pool, 4 * kMiB)}) {
    umfFree(block);
  }
  EXPECT_EQ(umfPoolTrimMemory(pool, 4 * kMiB), kOk);
  EXPECT_EQ(provided_bytes, 4 * kMiB);
  EXPECT_EQ(umfPoolTrimMemory(pool, 0), kOk);
  EXPECT_EQ(provided_bytes, 0U);
}
#endif

TEST_F(Umf, AControlDefaultForThePoolIsHarmless) {
  std::array<char, 2> value{"1"};
  ASSERT_EQ(umfCtlSet("umf.pool.default.streampool.unknown", value.data(), value.size()), kOk);
  EXPECT_EQ(recreate({}), kOk);
}

TEST_F(Umf, DestroyingThePoolTakesItsBlocksAndItsHandlesStaySafe) {
  ASSERT_EQ(recreate({.knobs = "max_poolable_size=1M"}), kOk);
  for (const std::size_t size : {std::size_t{1}, kMiB, 3 * kMiB}) {
    EXPECT_NE(umfPoolMalloc(pool, size), nullptr);
  }
  const Pool engine = all_pools().at(0);
  destroy_pool();
  EXPECT_EQ(provided_bytes, 0U);
  EXPECT_TRUE(is_refused(ErrorCode::driver, "has been destroyed",
                         [&] { std::ignore = engine.allocate_sync(1); }));
}

TEST_F(Umf, ThreadsNeverShareABlock) {
  std::vector<std::jthread> threads;
  for (char mark = 1; mark <= 4; ++mark) {
    threads.emplace_back([&, mark] {
      void* block = nullptr;
      for (std::size_t round = 0, size = 0; round < 50; ++round) {
        const std::size_t next = 1 + round * 7919 % 100000;
        block = umfPoolRealloc(pool, block, next);
        ASSERT_TRUE(holds(block, std::min(size, next), mark));
        std::memset(block, mark, size = next);
      }
      EXPECT_EQ(umfFree(block), kOk);
    });
  }
}

TEST_F(Umf, AProviderIsADeviceThatRunsOutAndRecovers) {
  void* memory = nullptr;
  ASSERT_EQ(umfMemoryProviderAlloc(provider, 8 * kMiB, 0, &memory), kOk);
  umf_fixed_memory_provider_params_handle_t params = nullptr;
  umf_memory_provider_handle_t fixed = nullptr;
  ASSERT_EQ(umfFixedMemoryProviderParamsCreate(memory, 8 * kMiB, &params), kOk);
  ASSERT_EQ(umfMemoryProviderCreate(umfFixedMemoryProviderOps(), params, &fixed), kOk);
  umfFixedMemoryProviderParamsDestroy(params);
  for (const char* const knobs : {"", "pooling=false"}) {
    const Device device = umf::make_device(fixed, {MemoryKind::shared});
    EXPECT_EQ(device.name(), "FIXED");
    const Pool own(device, MemoryKind::shared, knobs);
    const Queue queue(device);
    void* const block = own.allocate(6 * kMiB - 1000, queue);
    EXPECT_EQ(block, memory);
    EXPECT_TRUE(runs_out("out of memory", [&] { std::ignore = own.allocate(4 * kMiB, queue); }));
    own.deallocate(block, queue);
    own.deallocate(own.allocate(8 * kMiB, queue), queue);
  }
  EXPECT_EQ(umfMemoryProviderDestroy(fixed), kOk);
  EXPECT_EQ(umfMemoryProviderFree(provider, memory, 8 * kMiB), kOk);
  EXPECT_TRUE(is_invalid("null", [] { umf::make_device(nullptr); }));
}

}  // namespace
}  // namespace streampool::test
