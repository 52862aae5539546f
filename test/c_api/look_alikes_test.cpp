// cudaMallocAsync and its kin, through the driver API. ported.c compares them with the real ones.
#include <gmock/gmock.h>

#include <bit>
#include <cstdlib>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "backends/cuda/driver.hpp"
#include "streampool/streampool.h"
#include "streampool/streampool.hpp"
#include "test/c_api/handles.hpp"
#include "test/support/current_context.hpp"
#include "test/support/eventually.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {
namespace {

using testing::HasSubstr;
using OwnedContext = std::unique_ptr<CUctx_st, PFN_cuCtxDestroy_v4000>;
using OwnedGraph = std::unique_ptr<CUgraphExec_st, PFN_cuGraphExecDestroy_v10000>;
using OwnedStream = std::unique_ptr<CUstream_st, PFN_cuStreamDestroy_v4000>;

constexpr int kInvalidValue = 1;
constexpr int kMemoryAllocation = 2;
constexpr int kNotSupported = 801;

const cuda::Driver& driver() { return cuda::Driver::get(); }
void check(CUresult result) { driver().check(result, "the test's own call"); }

OwnedStream create_stream(void* context) {
  const CurrentContext current(context);
  CUstream stream = nullptr;
  check(driver().stream_create(&stream, CU_STREAM_NON_BLOCKING));
  return {stream, driver().stream_destroy};
}

OwnedContext create_context() {
  CUcontext context = nullptr;
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuCtxCreate, 3020)(&context, 0, 0));
  check(driver().ctx_pop_current(&context));
  return {context, STREAMPOOL_CUDA_FUNCTION(driver(), cuCtxDestroy, 4000)};
}

CUmemoryPool drivers_pool(int ordinal) {
  CUmemoryPool pool = nullptr;
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuDeviceGetDefaultMemPool, 11020)(&pool, ordinal));
  return pool;
}

void* allocate(std::size_t size, CUstream stream, CUmemoryPool pool = nullptr) {
  void* block = nullptr;
  must(pool != nullptr ? streampool_cuda_malloc_from_pool_async(&block, size, pool, stream)
                       : streampool_cuda_malloc_async(&block, size, stream));
  return block;
}

/// Captures what `enqueue` gives the stream, in global mode. It throws unless that stays valid.
OwnedGraph capture(CUstream stream, const std::function<void()>& enqueue) {
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuStreamBeginCapture, 10010)(
      stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_NO_THROW(enqueue());
  CUgraph graph = nullptr;
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuStreamEndCapture, 10000)(stream, &graph));
  CUgraphExec executable = nullptr;
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuGraphInstantiateWithFlags, 11040)(&executable, graph,
                                                                               0));
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuGraphDestroy, 10000)(graph));
  return {executable, STREAMPOOL_CUDA_FUNCTION(driver(), cuGraphExecDestroy, 10000)};
}

void launch(const OwnedGraph& graph, CUstream stream) {
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuGraphLaunch, 10000)(graph.get(), stream));
}

// These three are for a block's first byte.
void set(void* block, unsigned char value, CUstream stream) {
  check(driver().memset_d8_async(std::bit_cast<CUdeviceptr>(block), value, 1, stream));
}

void copy(void* to, void* from, CUstream stream) {
  check(driver().memcpy_async(std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), 1,
                              stream));
}

int read(void* block, CUstream stream) {
  unsigned char value = 0;
  copy(&value, block, stream);
  check(driver().stream_synchronize(stream));
  return value;
}

bool is_in(const Pool& pool, void* block) {
  const auto info = pointer_info(block);
  return info && info->pool == pool;
}

class LookAlikes : public OnBackend, public Handles {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped()) return;
    owned = create_stream(device().native());
    stream = owned.get();
    allocated_before = pool().stats().allocated_bytes;
  }
  void TearDown() override {
    if (owned != nullptr) must(streampool_cuda_stream_withdraw(stream));
  }

  static Pool pool() { return device().default_pool(); }
  static bool has_two_devices() { return backend_info(Backend::cuda).device_count > 1; }

  /// Runs `test` on the stream as it is, and then promised.
  template <typename Test>
  void both_ways(Test test) const {
    test();
    SCOPED_TRACE("promised");
    must(streampool_cuda_stream_promise(stream));
    test();
  }

  /// A graph's memory comes back a moment after the graph has gone.
  [[nodiscard]] bool gets_all_back() const {
    return eventually([&] { return pool().stats().allocated_bytes == allocated_before; });
  }

  /// A pool that holds one such block at a time.
  static constexpr std::size_t kWhole = 4 * kMebibyte;
  CUmemoryPool tight_pool() {
    auto* const gpu = own(streampool_device_create, STREAMPOOL_BACKEND_CUDA, 0);
    CUmemoryPool mem_pool = nullptr;
    must(streampool_cuda_mem_pool(
        &mem_pool,
        own(streampool_pool_create, gpu, STREAMPOOL_MEMORY_KIND_DEVICE, "limit=4M,max_wait=0")));
    return mem_pool;
  }

  /// Whether the host could have the only block of `block`'s pool while `freeing` is stalled.
  static bool is_handed_out_early(void* block, const Device& of, CUstream freeing) {
    const Pool owner = *pointer_info(block)->pool;
    const Stall stall(Queue::wrap(of, freeing));
    must(streampool_cuda_free_async(block, freeing));
    EXPECT_EQ(owner.stats().allocated_bytes, 0U);
    try {
      owner.deallocate_sync(owner.allocate_sync(kWhole));
      return true;
    } catch (const OutOfMemory&) {
      return false;
    }
  }

  OwnedStream owned{nullptr, nullptr};
  CUstream stream = nullptr;
  std::size_t allocated_before = 0;
};

TEST_P(LookAlikes, ReuseTheDefaultPoolOnEveryKindOfStreamWithNoContextCurrent) {
  std::thread([&] {
    for (CUstream one : {stream, CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
      for (const auto change : {streampool_cuda_stream_promise, streampool_cuda_stream_withdraw}) {
        must(change(one));
        void* const block = allocate(1000, one);
        EXPECT_TRUE(is_in(pool(), block));
        must(streampool_cuda_free_async(block, one));
        EXPECT_EQ(allocate(1000, one, drivers_pool(0)), block);
        must(streampool_cuda_free_async(block, one));
      }
    }
    CUcontext current = nullptr;
    check(driver().ctx_get_current(&current));
    EXPECT_EQ(current, nullptr);
  }).join();
}

TEST_P(LookAlikes, GiveCudasCodesForBadInput) {
  both_ways([&] {
    void* block = this;
    EXPECT_EQ(streampool_cuda_malloc_async(&block, 0, stream), 0);
    EXPECT_EQ(block, nullptr);
    EXPECT_EQ(streampool_cuda_free_async(nullptr, stream), 0);
    EXPECT_EQ(streampool_cuda_free_sync(nullptr), 0);
    for (const std::size_t size : {1024 * kGibibyte, SIZE_MAX}) {
      EXPECT_EQ(streampool_cuda_malloc_async(&block, size, stream), kMemoryAllocation);
    }
    EXPECT_EQ(streampool_cuda_free_async(&block, stream), kInvalidValue);

    block = allocate(1000, stream);
    EXPECT_EQ(streampool_cuda_free_async(static_cast<char*>(block) + 256, stream), kInvalidValue);
    EXPECT_THAT(streampool_last_error(), HasSubstr("interior"));
    EXPECT_EQ(streampool_cuda_free_async(block, stream), 0);
    EXPECT_EQ(streampool_cuda_free_async(block, stream), kInvalidValue);
    EXPECT_THAT(streampool_last_error(), HasSubstr("double free"));
  });
}

TEST_P(LookAlikes, NeverShowTheDriverAPoolsAddress) {
  // A block that starts one of the driver's allocations, which the driver would gladly free.
  const Pool shared(device(), MemoryKind::shared);
  void* const first = shared.allocate_sync(kMebibyte);
  void* const second = shared.allocate_sync(kMebibyte);
  must(streampool_cuda_free_sync(first));
  EXPECT_EQ(streampool_cuda_free_sync(first), kInvalidValue);
  EXPECT_THAT(streampool_last_error(), HasSubstr("double free"));
  *static_cast<char*>(second) = 1;
  must(streampool_cuda_free_async(second, stream));
  EXPECT_EQ(shared.stats().allocated_bytes, 0U);
}

TEST_P(LookAlikes, LeaveTheDriversMemoryToTheDriver) {
  for (const bool is_async : {true, false}) {
    CUdeviceptr address = 0;
    {
      const CurrentContext current(device().native());
      check(driver().mem_alloc(&address, kMebibyte));
    }
    auto* const pointer = std::bit_cast<void*>(address);
    must(is_async ? streampool_cuda_free_async(pointer, stream)
                  : streampool_cuda_free_sync(pointer));
    Queue::wrap(device(), stream).synchronize();
    EXPECT_EQ(streampool_cuda_free_sync(pointer), kInvalidValue);
  }
}

TEST_P(LookAlikes, UseAPoolOfOnesOwnInStreamOrder) {
  both_ways([&] {
    CUmemoryPool mem_pool = tight_pool();
    void* block = allocate(kWhole, stream, mem_pool);
    EXPECT_EQ(pointer_info(block)->pool->limit(), kWhole);
    void* none = nullptr;
    EXPECT_EQ(streampool_cuda_malloc_from_pool_async(&none, kWhole, mem_pool, stream),
              kMemoryAllocation);
    EXPECT_FALSE(is_handed_out_early(block, device(), stream));
    EXPECT_EQ(allocate(kWhole, stream, mem_pool), block);
    must(streampool_cuda_free_async(block, stream));
  });

  auto* const host = own(streampool_device_create, STREAMPOOL_BACKEND_HOST, 0);
  CUmemoryPool none = nullptr;
  EXPECT_EQ(streampool_cuda_mem_pool(
                &none, own(streampool_device_default_pool, host, STREAMPOOL_MEMORY_KIND_DEVICE)),
            kInvalidValue);
}

TEST_P(LookAlikes, FreeInTheOrderOfAnotherContextsStreamAndLetTheDriverServeThat) {
  const OwnedContext context = create_context();
  const OwnedStream other = create_stream(context.get());
  void* const ours = allocate(kWhole, stream, tight_pool());
  EXPECT_FALSE(is_handed_out_early(ours, Device::wrap(Backend::cuda, context.get()), other.get()));

  const CurrentContext current(context.get());
  void* const theirs = allocate(1000, other.get());
  EXPECT_NE(theirs, nullptr);
  EXPECT_FALSE(pointer_info(theirs));
  must(streampool_cuda_free_async(theirs, other.get()));
  EXPECT_EQ(streampool_cuda_stream_promise(other.get()), kNotSupported);
  check(driver().stream_synchronize(other.get()));
}

TEST_P(LookAlikes, FollowTheStreamsDeviceAndNotTheThreads) {
  if (!has_two_devices()) GTEST_SKIP() << "it needs two devices";
  const Device second(Backend::cuda, 1);
  {
    const CurrentContext first(device().native());
    must(streampool_cuda_stream_promise(nullptr));
  }
  const CurrentContext current(second.native());
  both_ways([&] {
    void* const from_stream = allocate(1000, stream);
    void* const from_thread = allocate(1000, nullptr);
    void* const from_driver = allocate(1000, stream, drivers_pool(1));
    EXPECT_TRUE(is_in(pool(), from_stream));
    EXPECT_TRUE(is_in(second.default_pool(), from_thread));
    EXPECT_FALSE(pointer_info(from_driver));
    for (void* block : {from_stream, from_thread, from_driver}) {
      must(streampool_cuda_free_async(block, stream));
      EXPECT_FALSE(pointer_info(block));
    }
  });
  void* block = nullptr;
  EXPECT_EQ(streampool_cuda_malloc_from_pool_async(&block, 1, tight_pool(), nullptr),
            kInvalidValue);
  EXPECT_FALSE(is_handed_out_early(allocate(kWhole, stream, tight_pool()), second,
                                   create_stream(second.native()).get()));

  const CurrentContext first(device().native());
  must(streampool_cuda_stream_withdraw(CU_STREAM_LEGACY));
}

TEST_P(LookAlikes, APromiseMakesTheStreamAQueueUntilItIsWithdrawn) {
  // A stream's own cache has what it freed last, and a Queue's is not the raw stream's.
  const Queue queue = Queue::wrap(device(), stream);
  const Pool shared = pool();
  // Or a miss could drain that cache, depending on what earlier tests have left.
  must(streampool_cuda_free_async(allocate(1000, stream), stream));
  void* const cached = shared.allocate(1000, queue);
  shared.deallocate(cached, queue);
  const auto is_the_queues = [&](void* block) {
    must(streampool_cuda_free_async(block, stream));
    return block == cached;
  };
  EXPECT_FALSE(is_the_queues(allocate(1000, stream)));
  must(streampool_cuda_stream_promise(stream));
  must(streampool_cuda_stream_promise(stream));
  EXPECT_TRUE(is_the_queues(allocate(1000, stream)));
  EXPECT_TRUE(is_the_queues(streampool_cuda_alloc(1000, 0, stream)));
  must(streampool_cuda_stream_withdraw(stream));
  EXPECT_FALSE(is_the_queues(allocate(1000, stream)));
}

TEST_P(LookAlikes, AWithdrawnStreamMayBeDestroyedWithItsFreePending) {
  CUmemoryPool mem_pool = tight_pool();
  must(streampool_cuda_stream_promise(stream));
  void* const block = allocate(kWhole, stream, mem_pool);
  const Pool tight = *pointer_info(block)->pool;
  {
    const Stall stall(Queue::wrap(device(), stream));
    must(streampool_cuda_free_async(block, stream));
    must(streampool_cuda_stream_withdraw(stream));
    owned.reset();
    EXPECT_THROW((void)tight.allocate_sync(kWhole), OutOfMemory);
  }
  const CurrentContext current(device().native());
  check(driver().ctx_synchronize());
  EXPECT_NO_THROW(tight.deallocate_sync(tight.allocate_sync(kWhole)));
}

TEST_P(LookAlikes, ThreadsPromiseAndWithdrawSideBySide) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int round = 0; round < 50; ++round) {
        const OwnedStream own = create_stream(device().native());
        void* const early = allocate(1000, own.get());
        must(streampool_cuda_stream_promise(own.get()));
        void* const late = allocate(1000, own.get());
        must(streampool_cuda_free_async(early, own.get()));
        must(streampool_cuda_stream_withdraw(own.get()));
        must(streampool_cuda_free_async(late, own.get()));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(pool().stats().allocated_bytes, allocated_before);
}

TEST_P(LookAlikes, LeaveACaptureValid) {
  const CurrentContext current(device().native());
  const OwnedStream beside = create_stream(device().native());
  auto* const gpu = own(streampool_device_create, STREAMPOOL_BACKEND_CUDA, 0);
  CUmemoryPool mem_pool = drivers_pool(0);
  for (const bool is_promised : {false, true}) {
    SCOPED_TRACE(is_promised ? "promised" : "not promised");
    if (is_promised) must(streampool_cuda_stream_promise(stream));
    void* const older = allocate(1000, stream);
    set(older, 1, stream);
    void* scratch = nullptr;
    void* output = nullptr;
    auto* const announcement = is_promised ? get(streampool_capture_create, gpu) : nullptr;
    OwnedGraph graph = capture(stream, [&] {
      must(streampool_cuda_free_async(allocate(40 * kMebibyte, beside.get(), mem_pool),
                                      beside.get()));
      scratch = allocate(1000, stream);
      output = allocate(1000, stream, mem_pool);
      copy(scratch, older, stream);
      must(streampool_cuda_free_async(older, stream));
      copy(output, scratch, stream);
      must(streampool_cuda_free_async(scratch, stream));
      EXPECT_EQ(streampool_cuda_alloc(1000, 0, stream), scratch);
      streampool_cuda_free(scratch, 1000, 0, stream);
    });
    if (is_promised) must(streampool_capture_release(announcement));
    EXPECT_TRUE(is_in(pool(), output));
    EXPECT_FALSE(pointer_info(scratch));

    void* const later = allocate(1000, stream);
    EXPECT_THAT(later, testing::Not(testing::AnyOf(older, scratch)));
    set(later, 2, stream);
    launch(graph, stream);
    EXPECT_EQ(read(output, stream), 1);
    EXPECT_EQ(read(later, stream), 2);
    for (void* block : {output, later}) must(streampool_cuda_free_async(block, stream));
    graph.reset();
    EXPECT_TRUE(gets_all_back());
  }
}

TEST_P(LookAlikes, APromiseMayBeWithdrawnInACapture) {
  const CurrentContext current(device().native());
  must(streampool_cuda_stream_promise(stream));
  const Capture announcement(device());
  capture(stream, [&] {
    void* const block = allocate(1000, stream);
    must(streampool_cuda_stream_withdraw(stream));
    must(streampool_cuda_free_async(block, stream));
    EXPECT_FALSE(pointer_info(block));
  });
  EXPECT_TRUE(gets_all_back());
}

TEST_P(LookAlikes, ServeTwoGraphsFromTheMemoryThatIsAnnounced) {
  const CurrentContext current(device().native());
  auto* const gpu = own(streampool_device_create, STREAMPOOL_BACKEND_CUDA, 0);
  auto* const memory = get(streampool_graph_memory_create,
                           own(streampool_device_default_pool, gpu, STREAMPOOL_MEMORY_KIND_DEVICE));
  auto* const queue = get(streampool_queue_wrap, gpu, stream);
  std::vector<void*> scratches;
  std::vector<OwnedGraph> graphs;
  for (const unsigned char value : {1, 2}) {
    auto* const announcement = get(streampool_capture_create_with_memory, queue, memory);
    graphs.push_back(capture(stream, [&] {
      set(scratches.emplace_back(allocate(kWhole, stream)), value, stream);
      must(streampool_cuda_free_async(scratches.back(), stream));
    }));
    must(streampool_capture_release(announcement));
  }
  must(streampool_queue_release(queue));
  EXPECT_EQ(scratches.at(0), scratches.at(1));
  EXPECT_EQ(get(streampool_graph_memory_reserved_bytes, memory), kWhole);
  for (const OwnedGraph& graph : graphs) launch(graph, stream);
  EXPECT_EQ(read(scratches[0], stream), 2);
  must(streampool_graph_memory_release(memory));
  graphs.clear();
  EXPECT_TRUE(gets_all_back());
}

INSTANTIATE_TEST_SUITE_P(, LookAlikes, testing::Values(Backend::cuda), OnBackend::name);

[[noreturn]] void exit_with_the_code_for_no_gpu() {
  setenv("CUDA_VISIBLE_DEVICES", "", /*replace=*/1);
  void* block = nullptr;
  const int code = streampool_cuda_malloc_async(&block, 0, nullptr);
  const bool has_driver = !backend_info(Backend::cuda).detail.starts_with("no CUDA driver");
  constexpr int kInsufficientDriver = 35;
  constexpr int kNoDevice = 100;
  std::exit(code == (has_driver ? kNoDevice : kInsufficientDriver) ? 0 : 1);
}

TEST(TheLookAlikes, TellAMissingDriverFromAMissingDevice) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // The driver reads its variable only once.
  EXPECT_EXIT(exit_with_the_code_for_no_gpu(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace streampool::test
