// A program that links neither streampool nor jemalloc opens the library, as Python's ctypes does.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

#include "streampool/device.hpp"
#include "streampool/streampool.h"
#include "test/install/plug_in.h"

namespace streampool {
namespace {

template <typename Function>
Function* find(void* library, const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(library, symbol));
}

class Dlopen : public testing::Test {
 protected:
  void SetUp() override {
    // Global, which gives the library its best chance to get in the program's way.
    library = dlopen("src/libstreampool.so", RTLD_NOW | RTLD_GLOBAL);
    ASSERT_NE(library, nullptr) << dlerror();
  }

  void* library = nullptr;
};

TEST_F(Dlopen, TheCFunctionsWorkWithOrWithoutADriver) {
  auto* const allocate = find<void*(std::size_t, int, void*)>(library, "streampool_cuda_alloc");
  auto* const deallocate =
      find<void(void*, std::size_t, int, void*)>(library, "streampool_cuda_free");
  ASSERT_NE(allocate, nullptr);
  ASSERT_NE(deallocate, nullptr);
  EXPECT_EQ(allocate(0, 0, nullptr), nullptr);
  EXPECT_EQ(allocate(256, -1, nullptr), nullptr);
  deallocate(nullptr, 0, 0, nullptr);
}

TEST_F(Dlopen, TheHostBackendStartsAndLeavesMallocAlone) {
  auto* const info =
      find<decltype(backend_info)>(library, "_ZN10streampool12backend_infoENS_7BackendE");
  ASSERT_NE(info, nullptr);
  const BackendInfo host = info(Backend::host);
  EXPECT_EQ(host.device_count, 1);
  // Which of the two depends on how the system's jemalloc was built.
  EXPECT_THAT(host.detail, testing::ContainsRegex("from mmap|arena of jemalloc"));

  EXPECT_EQ(dlsym(RTLD_DEFAULT, "mallocx"), nullptr);
  for (const char* name : {"malloc", "free", "_Znwm"}) {
    for (void* scope : {static_cast<void*>(RTLD_DEFAULT), library}) {
      Dl_info provider{};
      ASSERT_NE(dladdr(dlsym(scope, name), &provider), 0) << name;
      EXPECT_THAT(provider.dli_fname,
                  testing::Not(testing::ContainsRegex("libjemalloc|libstreampool")));
    }
  }
}

constexpr const char* kLibrary = "src/libstreampool.so";

#define CALL(name, ...) \
  if (find<decltype(name)>(library, #name)(__VA_ARGS__) != STREAMPOOL_SUCCESS) std::abort()

// Its threads go on, and the exit and fork handlers that it has registered must stay callable.
[[noreturn]] void close_under_a_ticker(streampool_backend_t backend) {
  alarm(60);
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  streampool_device_t* device = nullptr;
  streampool_queue_t* queue = nullptr;
  streampool_pool_t* pool = nullptr;
  void* block = nullptr;
  CALL(streampool_device_create, backend, 0, &device);
  CALL(streampool_queue_create, device, &queue);
  CALL(streampool_pool_create, device, STREAMPOOL_MEMORY_KIND_DEVICE, "release_after=1ms", &pool);
  CALL(streampool_pool_allocate, pool, 1 << 20, queue, STREAMPOOL_DEFAULT_ALIGNMENT, &block);
  CALL(streampool_queue_memset, queue, block, 7, 1 << 20);
  dlclose(library);
  library = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) std::abort();
  CALL(streampool_pool_deallocate, pool, block, queue);
  CALL(streampool_queue_synchronize, queue);
  streampool_pool_stats_t stats{.struct_size = sizeof(stats)};
  do {  // Only the library's own thread gives the memory back.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    CALL(streampool_pool_stats, pool, &stats);
  } while (stats.reserved_bytes != 0);
  CALL(streampool_pool_allocate, pool, 1 << 20, queue, STREAMPOOL_DEFAULT_ALIGNMENT, &block);
  dlclose(library);
  std::exit(0);
}

TEST(Dlclose, LeavesAHostPoolsTickerRunning) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(close_under_a_ticker(STREAMPOOL_BACKEND_HOST), testing::ExitedWithCode(0), "");
}

TEST(Dlclose, LeavesACudaPoolsTickerRunning) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  if (!testing::internal::InDeathTestChild()) {  // The child must hold no other reference.
    void* const library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
    auto* const info =
        find<decltype(backend_info)>(library, "_ZN10streampool12backend_infoENS_7BackendE");
    if (const BackendInfo cuda = info(Backend::cuda); cuda.device_count == 0) {
      GTEST_SKIP() << "no cuda device: " << cuda.detail;
    }
  }
  EXPECT_EXIT(close_under_a_ticker(STREAMPOOL_BACKEND_CUDA), testing::ExitedWithCode(0), "");
}

struct PlugIn {
  explicit PlugIn(const std::string& name)
      : library(dlopen(("test/install/" + name).c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library == nullptr) throw std::runtime_error(dlerror());
  }

  [[nodiscard]] void* allocate(std::size_t size) const {
    return find<decltype(plug_in_allocate)>(library, "plug_in_allocate")(size);
  }
  [[nodiscard]] bool deallocate(void* block) const {
    return find<decltype(plug_in_deallocate)>(library, "plug_in_deallocate")(block);
  }
  [[nodiscard]] std::size_t requested_bytes() const {
    return find<decltype(plug_in_requested_bytes)>(library, "plug_in_requested_bytes")();
  }

  void* library;
};

TEST(PlugIns, ShareTheDefaultPoolsEvenAfterOneIsClosed) {
  const PlugIn first("first.so");
  const PlugIn second("second.so");
  ASSERT_NE(first.library, second.library);
  void* block = first.allocate(1000);
  ASSERT_EQ(dlclose(first.library), 0);
  EXPECT_EQ(second.requested_bytes(), 1000);
  EXPECT_TRUE(second.deallocate(block));
  EXPECT_EQ(second.requested_bytes(), 0);
}

TEST(PlugIns, HavePoolsOfTheirOwnWithTheStaticLibrary) {
  const PlugIn first("first_static.so");
  const PlugIn second("second_static.so");
  void* block = first.allocate(1000);
  EXPECT_EQ(first.requested_bytes(), 1000);
  EXPECT_EQ(second.requested_bytes(), 0);
  EXPECT_FALSE(second.deallocate(block));
  EXPECT_TRUE(first.deallocate(block));
}

TEST(PlugIns, WithTheStaticLibraryKeepTheirBlocksWhenClosed) {
  const PlugIn first("first_static.so");
  void* block = first.allocate(1000);
  ASSERT_EQ(dlclose(first.library), 0);
  const PlugIn again("first_static.so");
  EXPECT_EQ(again.requested_bytes(), 1000);
  EXPECT_TRUE(again.deallocate(block));
}

}  // namespace
}  // namespace streampool
