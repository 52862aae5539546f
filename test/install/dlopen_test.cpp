// A program that links neither streampool nor jemalloc opens the library, as Python's ctypes does.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <string>

#include "streampool/device.hpp"

namespace streampool {
namespace {

class Dlopen : public testing::Test {
 protected:
  void SetUp() override {
    // Global, which gives the library its best chance to get in the program's way.
    library = dlopen("src/libstreampool.so", RTLD_NOW | RTLD_GLOBAL);
    ASSERT_NE(library, nullptr) << dlerror();
  }

  template <typename Function>
  Function* find(const char* symbol) {
    return reinterpret_cast<Function*>(dlsym(library, symbol));
  }

  void* library = nullptr;
};

TEST_F(Dlopen, TheCFunctionsWorkWithOrWithoutADriver) {
  auto* const allocate = find<void*(std::size_t, int, void*)>("streampool_cuda_alloc");
  auto* const deallocate = find<void(void*, std::size_t, int, void*)>("streampool_cuda_free");
  ASSERT_NE(allocate, nullptr);
  ASSERT_NE(deallocate, nullptr);
  EXPECT_EQ(allocate(0, 0, nullptr), nullptr);
  EXPECT_EQ(allocate(256, -1, nullptr), nullptr);
  deallocate(nullptr, 0, 0, nullptr);
}

TEST_F(Dlopen, TheHostBackendStartsAndLeavesMallocAlone) {
  auto* const info = find<decltype(backend_info)>("_ZN10streampool12backend_infoENS_7BackendE");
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

}  // namespace
}  // namespace streampool
