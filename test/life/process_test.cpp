// A process's start and end, and the threads and queues that come and go between them.
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <iterator>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "backends/cuda/driver.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_state.hpp"
#include "streampool/streampool.h"
#include "test/life/belongings.hpp"
#include "test/life/fixture.hpp"
#include "test/support/current_context.hpp"
#include "test/support/eventually.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {
namespace {

const cuda::Driver& driver() { return cuda::Driver::get(); }
void must(CUresult result) { driver().check(result, "the test's own call"); }

using Start = InNewProgram;

TEST_P(Start, OnTheSecondDeviceGivesTheFirstNoContext) {
  if (!testing::internal::InDeathTestChild() && backend_info(Backend::cuda).device_count < 2) {
    GTEST_SKIP() << "it needs two devices";
  }
  const auto use_second = [] {
    const Device second(Backend::cuda, 1);
    const Queue queue(second);
    for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
      const Pool pool = second.default_pool(kind);
      Buffer(pool, kMebibyte, queue).reset();
      queue.synchronize();
      EXPECT_GT(pool.trim(), 0U);
    }
    streampool_cuda_free(streampool_cuda_alloc(512, 1, nullptr), 512, 1, nullptr);
    void* block = nullptr;
    auto* const stream = static_cast<CUstream>(queue.native());
    EXPECT_EQ(streampool_cuda_malloc_async(&block, 512, stream), 0);
    EXPECT_EQ(streampool_cuda_free_async(block, stream), 0);
    for (const Pool& pool : all_pools()) EXPECT_EQ(pool.snapshot().stats.allocated_bytes, 0U);
    CUcontext current = nullptr;
    must(driver().ctx_get_current(&current));
    EXPECT_EQ(current, nullptr);
  };
  const auto run = [&] {
    std::thread(use_second).join();
    for (const int ordinal : {0, 1}) {
      CUdevice handle = 0;
      unsigned flags = 0;
      int is_active = 0;
      must(driver().device_get(&handle, ordinal));
      must(driver().device_primary_ctx_get_state(handle, &flags, &is_active));
      EXPECT_EQ(is_active, ordinal);
    }
    exit_with_verdict();
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

using Exit = InNewProgram;

// Built before any driver starts, and so destroyed after it has shut down.
struct Statics {
  std::optional<Queue> queue;
  std::optional<Pool> pool;
  std::optional<Event> event;
  std::deque<Buffer> buffers;
  GrowableBuffer growable;
  std::optional<Belongings> belongings;
} statics;

TEST_P(Exit, MayFindAnyHandleInAStaticObject) {
  const auto run = [] {
    alarm(60);
    setenv("CUDA_STAND_IN_SHARES", "1", 1);
    const Queue& queue = statics.queue.emplace(device());
    const Pool& pool = statics.pool.emplace(device(), "release_after=1ms");
    for (const std::size_t size : {kKibibyte, kMebibyte, 64 * kMebibyte}) {
      statics.buffers.emplace_back(pool, size, queue);
      statics.buffers.emplace_back(size, queue).record_use(Queue(device()));
    }
    statics.buffers.emplace_back(Pool(device(), MemoryKind::host), kMebibyte, queue);
    statics.event = queue.record();
    statics.growable = GrowableBuffer(4 * kMebibyte, queue);
    statics.growable.resize(1);
    statics.belongings.emplace(device());
    exit_with_verdict();
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST_P(Exit, MayComeWhileThreadsAllocateAndAQueueIsStalled) {
  const auto run = [] {
    alarm(15);  // Before the stall gives up.
    static std::atomic<int> rounds = 0;
    const Pool pool(device(), "release_after=1ms");
    const Queue stalled(device());
    void* const pending = pool.allocate(kMebibyte, stalled);
    const Stall stall(stalled);
    pool.deallocate(pending, stalled);
    for (int thread = 0; thread < 3; ++thread) {
      std::thread([pool, queue = Queue(device())] {
        for (;; ++rounds) {
          // Once the driver has gone these may fail, and say so.
          try {
            pool.deallocate(pool.allocate(std::size_t{256} << (rounds % 16), queue), queue);
          } catch (const Error& error) {
            if (error.code() != ErrorCode::driver) std::abort();
          }
        }
      }).detach();
    }
    EXPECT_TRUE(eventually([] { return rounds > 1000; }));
    exit_with_verdict();
  };
  for (int time = 0; time < 3; ++time) ASSERT_EXIT(run(), testing::ExitedWithCode(0), "");
}

using ExitHandlers = InNewProgram;

TEST_P(ExitHandlers, OfADriverThatStartedAfterATickerFindItStopped) {
  const auto run = [] {
    static const auto* const pool = new Pool(Device(Backend::host), "release_after=1ms");
    // Where a driver would register its own.
    (void)std::atexit([] {
      pool->deallocate_sync(pool->allocate_sync(4 * kMebibyte));
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      if (pool->stats().reserved_bytes == 0) _exit(1);
    });
    device();
    exit_with_verdict();
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

/// What comes and goes by the ten thousand must leave nothing behind.
class Turnover : public OnBackend {
 protected:
  static constexpr std::size_t kBatch = 50;

  /// `batch` makes kBatch visits. `allowance` is the heap bytes that each may leave in the driver.
  static void expect_level(std::size_t visits, const std::function<void()>& batch,
                           std::size_t allowance = 0) {
    const engine::TimelineTable& timelines = detail::Access::state(device())->engine().timelines();
    const std::size_t timelines_before = timelines.count();
    const std::size_t threads_before = thread_count();
    // A leak shows in every lap, and a new peak of pending work only in some.
    const std::size_t lap = visits / 5;
    std::vector<std::ptrdiff_t> growths;
    // Half the smallest allocation for each visit.
    const auto is_level = [&] {
      return std::cmp_less_equal(growths.back(), lap * (16 + allowance));
    };
    while (growths.size() < 5 || (!is_level() && growths.size() < 20)) {
      const std::size_t before = heap_bytes();
      for (std::size_t done = 0; done < lap; done += kBatch) batch();
      growths.push_back(static_cast<std::ptrdiff_t>(heap_bytes() - before));
    }
    EXPECT_TRUE(is_level()) << testing::PrintToString(growths);
    if (!is_on_stand_in()) {  // That keeps as many threads as it has ever needed at once.
      EXPECT_TRUE(eventually([&] { return thread_count() <= threads_before + kBatch; }));
    }
    EXPECT_LE(timelines.count() - timelines_before, 512U);
  }

 private:
  static std::size_t heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  }
  static std::size_t thread_count() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  }
};

TEST_P(Turnover, OfQueuesLevelsOff) {
  const Pool pool(device(), "mapping=on");
  const Queue lasting(device());
  expect_level(10'000, [&] {
    for (std::size_t visit = 0; visit < kBatch; ++visit) {
      const Queue queue(device());
      const Buffer block(pool, 512, queue);
      if (visit != 0) continue;  // A queue with work may take a thread, which is slow.
      const Buffer shared(pool, 100 * kKibibyte, lasting);
      shared.record_use(queue);
      queue.submit([] {});
      lasting.wait(queue);
    }
    lasting.synchronize();
  });
  EXPECT_LE(pool.stats().peak_reserved_bytes, 32 * kMebibyte);
}

TEST_P(Turnover, OfPoolsLevelsOff) {
  const Queue queue(device());
  const std::size_t pools_before = all_pools().size();
  expect_level(500, [&] {
    for (std::size_t visit = 0; visit < kBatch; ++visit) {
      const Pool pool(device());
      pool.deallocate_sync(pool.allocate_sync(512));
    }
    queue.synchronize();
  });
  EXPECT_LE(all_pools().size(), pools_before);
}

using CudaTurnover = Turnover;

TEST_P(CudaTurnover, OfRawAndPromisedStreamsLevelsOff) {
  const CurrentContext current(device().native());
  const auto as_driver = [](int status) { must(static_cast<CUresult>(status)); };
  expect_level(10'000, [&] {
    for (std::size_t visit = 0; visit < kBatch; ++visit) {
      CUstream stream = nullptr;
      must(driver().stream_create(&stream, CU_STREAM_NON_BLOCKING));
      const bool is_promised = visit % 2 == 0;
      if (is_promised) as_driver(streampool_cuda_stream_promise(stream));
      void* block = nullptr;
      as_driver(streampool_cuda_malloc_async(&block, 512, stream));
      as_driver(streampool_cuda_free_async(block, stream));
      if (is_promised) as_driver(streampool_cuda_stream_withdraw(stream));
      must(driver().stream_destroy(stream));
    }
    must(driver().ctx_synchronize());
  });
}

// Only on CUDA has a thread anything of its own.
TEST_P(CudaTurnover, OfThreadsAndTheirDefaultStreamsLevelsOff) {
  const Pool pool(device());
  const Queue queue = Queue::wrap(device(), CU_STREAM_PER_THREAD);
  const auto batch = [&] {
    std::array<std::jthread, kBatch> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { const Buffer block(pool, 512, queue); });
    }
  };
  // The stand-in keeps a record of every thread, and of its stream, and slows down with them.
  expect_level(is_on_stand_in() ? 2'500 : 10'000, batch, is_on_stand_in() ? 512 : 0);
  EXPECT_LE(pool.stats().peak_reserved_bytes, 32 * kMebibyte);
}

INSTANTIATE_TEST_SUITE_P(, Start, only(Backend::cuda), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, Exit, every_backend(), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, ExitHandlers, only(Backend::sim), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, Turnover, every_backend(), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, CudaTurnover, only(Backend::cuda), OnBackend::name);

}  // namespace
}  // namespace streampool::test
