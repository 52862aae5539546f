// Memory that is touched in parallel, under kernels and limits of several sorts.
#include "backends/cuda/resident_memory.hpp"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "test/support/eventually.hpp"

namespace {

/// Hears of each madvise, and gives the errno for it to fail with, or 0.
std::function<int(void* memory, int advice)> on_advice;

}  // namespace

// The linker's --wrap gives these their names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __real_madvise(void* memory, std::size_t size, int advice);
extern "C" int __wrap_madvise(void* memory, std::size_t size, int advice) {
  const int failure = on_advice ? on_advice(memory, advice) : 0;
  if (failure == 0) return __real_madvise(memory, size, advice);
  errno = failure;
  return -1;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace streampool::test {
namespace {

using engine::kMiB;

constexpr std::size_t kPage = 4096;
constexpr int kPopulate = 23;

std::size_t plenty() { return SIZE_MAX; }

bool is_mapped(void* page) { return msync(page, kPage, MS_ASYNC) == 0; }

bool blocks(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigismember(&blocked, signal) == 1;
}

class ResidentMemory : public testing::Test {
 protected:
  ~ResidentMemory() override {
    on_advice = nullptr;
    cuda::unmap_resident(memory);
  }

  void map(std::size_t size, std::size_t cpus) {
    cuda::unmap_resident(memory);
    memory = {cuda::map_resident(size, cpus, plenty).value(), size};
  }

  [[nodiscard]] char* bytes() const { return std::bit_cast<char*>(memory.address); }

  [[nodiscard]] bool is_resident() const {
    std::vector<unsigned char> pages((memory.size + kPage - 1) / kPage);
    return mincore(bytes(), memory.size, pages.data()) == 0 &&
           std::ranges::all_of(pages, [](unsigned char page) { return (page & 1U) != 0; });
  }

  /// Holds each touching thread until `expected` have come, and counts all that do.
  std::size_t count_threads(
      std::size_t size, std::size_t cpus, std::size_t expected,
      const std::function<void()>& on_each = [] {}) {
    std::mutex mutex;
    std::set<std::thread::id> threads;
    const auto arrive = [&] {
      const std::lock_guard lock(mutex);
      threads.insert(std::this_thread::get_id());
      return threads.size() >= expected;
    };
    on_advice = [&](void* /*memory*/, int advice) {
      if (advice != kPopulate) return 0;
      on_each();
      EXPECT_TRUE(eventually(arrive));
      return 0;
    };
    map(size, cpus);
    on_advice = nullptr;
    return threads.size();
  }

  engine::Extent memory;
};

TEST_F(ResidentMemory, IsAllPresentAndZeroWhateverItsSize) {
  for (const std::size_t size : {std::size_t{256}, 8 * kMiB, (33 * kMiB) + 256}) {
    map(size, 3);
    EXPECT_EQ(memory.address % (2 * kMiB), 0U);
    EXPECT_TRUE(is_resident()) << size;
    EXPECT_EQ(bytes()[0] | bytes()[size - 1], 0);
  }
}

TEST_F(ResidentMemory, IsAllPresentWhereTheKernelTakesNoAdvice) {
  on_advice = [](void* /*memory*/, int /*advice*/) { return EINVAL; };
  map((17 * kMiB) + 256, 2);
  EXPECT_TRUE(is_resident());
}

TEST_F(ResidentMemory, TakesAThreadForEachCpuThatHasEnoughToDo) {
  EXPECT_EQ(count_threads(32 * kMiB, 1, 1), 1U);
  EXPECT_EQ(count_threads(32 * kMiB, 2, 2), 2U);
  EXPECT_EQ(count_threads(32 * kMiB, 64, 4), 4U);
}

TEST_F(ResidentMemory, LeavesSignalsToTheProgramsThreads) {
  const std::thread::id caller = std::this_thread::get_id();
  count_threads(16 * kMiB, 2, 2,
                [&] { EXPECT_EQ(blocks(SIGINT), std::this_thread::get_id() != caller); });
  EXPECT_FALSE(blocks(SIGINT));
}

TEST_F(ResidentMemory, IsTouchedByTheCallerWhereNoThreadCanStart) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  EXPECT_EQ(count_threads(32 * kMiB, 4, 1), 1U);
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  EXPECT_TRUE(is_resident());
  EXPECT_FALSE(blocks(SIGINT));
}

TEST_F(ResidentMemory, IsSharedWithAForkedChild) {
  map(8 * kMiB, 1);
  bytes()[0] = 41;
  const pid_t child = fork();
  if (child == 0) {
    bytes()[1] = static_cast<char>(bytes()[0] + 1);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(bytes()[1], 42);
}

TEST_F(ResidentMemory, IsRefusedBeyondTheFreeMemoryOrTheAddresses) {
  EXPECT_FALSE(cuda::map_resident(8 * kMiB, 1, [] { return (8 * kMiB) - 1; }));
  EXPECT_FALSE(cuda::map_resident(std::size_t{1} << 60, 1, plenty));
}

TEST_F(ResidentMemory, IsGivenBackWhenOthersTakeTheRoomMeanwhile) {
  std::vector<void*> slices;
  on_advice = [&](void* slice, int advice) {
    if (advice == kPopulate) slices.push_back(slice);
    return 0;
  };
  EXPECT_FALSE(cuda::map_resident(256 * kMiB, 1, [&] { return slices.empty() ? plenty() : kMiB; }));
  ASSERT_EQ(slices.size(), 1U);
  EXPECT_FALSE(is_mapped(slices.front()));
}

TEST_F(ResidentMemory, IsGivenBackWhenTheKernelHasNoPage) {
  std::atomic<void*> refused = nullptr;
  on_advice = [&](void* slice, int /*advice*/) {
    refused = slice;
    return ENOMEM;
  };
  EXPECT_FALSE(cuda::map_resident(16 * kMiB, 2, plenty));
  EXPECT_FALSE(is_mapped(refused));
}

}  // namespace
}  // namespace streampool::test
