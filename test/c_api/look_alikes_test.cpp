// cudaMallocAsync and its kin, through the driver API. ported.c compares them with the real ones.
#include <gmock/gmock.h>

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "test/c_api/look_alikes_fixture.hpp"
#include "test/cuda_stand_in/driver/control.hpp"

namespace streampool::test {
namespace {

using testing::HasSubstr;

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
  void* const cached = shared.allocate(1000, queue, 512);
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

TEST_P(LookAlikes, AlignEveryBlockAsATextureNeeds) {
  const CurrentContext current(device().native());
  auto* const gpu = own(streampool_device_create, STREAMPOOL_BACKEND_CUDA, 0);
  std::vector<CUmemoryPool> mem_pools{nullptr, drivers_pool(0)};
  for (const char* knobs : {"mapping=off", "pooling=false", "zero_init=true"}) {
    must(streampool_cuda_mem_pool(
        &mem_pools.emplace_back(),
        own(streampool_pool_create, gpu, STREAMPOOL_MEMORY_KIND_DEVICE, knobs)));
  }
  const auto expect_alignment = [&] {
    std::vector<void*> blocks;
    const auto keep = [&](void* block, std::size_t size) {
      EXPECT_EQ(std::bit_cast<std::uintptr_t>(block) % 512, 0U) << size;
      EXPECT_EQ(pointer_info(block)->size, size);
      blocks.push_back(block);
    };
    for (const std::size_t size : {1, 256, 768, 33'024, 300'288, 1'048'832}) {
      for (int round = 0; round < 2; ++round) {
        for (CUmemoryPool mem_pool : mem_pools) keep(allocate(size, stream, mem_pool), size);
        keep(streampool_cuda_alloc(size, 0, stream), size);
      }
    }
    for (void* block : blocks) must(streampool_cuda_free_async(block, stream));
  };
  // The C++ API's blocks leave holes at odd multiples of 256 B.
  const Queue queue = Queue::wrap(device(), stream);
  std::vector<Buffer> odd;
  for (const std::size_t size : {33'024, 300'288, 1'048'832}) odd.emplace_back(size, queue);
  both_ways([&] {
    expect_alignment();
    expect_alignment();
    const Capture announcement(device());
    capture(stream, expect_alignment);
  });
  odd.clear();
  EXPECT_TRUE(gets_all_back());
}

TEST_P(LookAlikes, TheirAlignmentLeavesNoSliversAndNeedsNoLargerSegment) {
  constexpr std::size_t kOdd = kMebibyte + 256;
  const Queue queue(device());
  const Pool mapped(device());
  auto* const first = static_cast<char*>(mapped.allocate(kOdd, queue, 512));
  void* const second = mapped.allocate(kOdd, queue, 512);
  EXPECT_EQ(second, first + kOdd + 256);
  EXPECT_EQ(mapped.stats().requested_bytes, 2 * kOdd);
  EXPECT_EQ(mapped.stats().allocated_bytes, 2 * (kOdd + 256));
  mapped.deallocate(first, queue);
  mapped.deallocate(second, queue);

  const Pool pinned(device(), MemoryKind::host);
  pinned.deallocate(pinned.allocate(4 * kMebibyte, queue, 512), queue);
  EXPECT_EQ(pinned.stats().reserved_bytes, 4 * kMebibyte);
}

TEST_P(LookAlikes, AWarmQueueNeverGivesTheirAlignmentALesserOnesBlock) {
  const Queue queue(device());
  const Pool own_pool(device());
  const Buffer odd(own_pool, kMebibyte + 256, queue);
  // Enough for this thread to become the favourite of the queue's lock.
  for (int round = 0; round < 200; ++round) {
    for (const std::size_t size : {std::size_t{256}, kMebibyte}) {
      void* const lesser = own_pool.allocate(size, queue);
      own_pool.deallocate(lesser, queue);
      void* const block = own_pool.allocate(size, queue, 512);
      ASSERT_EQ(std::bit_cast<std::uintptr_t>(block) % 512, 0U);
      own_pool.deallocate(block, queue);
    }
  }
}

TEST_P(LookAlikes, AskTheDriverOnlyWhatAKnownStreamNeeds) {
  const auto intercept =
      driver().find<stand_in::Intercept>(stand_in::kIntercept, stand_in::kControlVersion);
  if (intercept == nullptr) GTEST_SKIP() << "only the stand-in's calls can be counted";
  static std::vector<std::string> calls;
  const auto calls_of_a_pair = [&] {
    const auto pair = [&] { must(streampool_cuda_free_async(allocate(1000, stream), stream)); };
    for (int round = 0; round < 100; ++round) pair();
    calls.clear();
    intercept([](const char* call) {
      calls.emplace_back(call);
      return CUDA_SUCCESS;
    });
    pair();
    intercept(nullptr);
    return calls;
  };
  EXPECT_THAT(calls_of_a_pair(),
              testing::ElementsAre("cuStreamIsCapturing", "cuStreamGetId", "cuStreamIsCapturing",
                                   "cuStreamGetId", "cuEventRecord"));
  must(streampool_cuda_stream_promise(stream));
  EXPECT_THAT(calls_of_a_pair(), testing::IsEmpty());
}

TEST_P(LookAlikes, FollowAHandleThatComesBackInAnotherContext) {
  const OwnedContext context = create_context();
  const auto expect_served_by = [&](void* owner, const std::optional<Pool>& expected) {
    owned.reset();
    owned = create_stream(owner);
    stream = owned.get();
    const CurrentContext current(owner);
    for (int round = 0; round < 2; ++round) {
      void* const block = allocate(1000, stream);
      EXPECT_TRUE(expected ? is_in(*expected, block) : !pointer_info(block));
      must(streampool_cuda_free_async(block, stream));
    }
    check(driver().stream_synchronize(stream));
  };
  expect_served_by(device().native(), pool());
  expect_served_by(context.get(), std::nullopt);
  if (has_two_devices()) {
    const Device second(Backend::cuda, 1);
    expect_served_by(second.native(), second.default_pool());
  }
  expect_served_by(device().native(), pool());
}

TEST_P(LookAlikes, FreeAGraphsBlockAfterEachLaunch) {
  const CurrentContext current(device().native());
  both_ways([&] {
    CUmemoryPool mem_pool = tight_pool();
    void* output = nullptr;
    std::optional<Capture> announcement(device());
    OwnedGraph graph = capture(stream, [&] {
      output = allocate(kWhole, stream, mem_pool);
      set(output, 3, stream);
    });
    announcement.reset();
    const Pool tight = *pointer_info(output)->pool;
    for (const bool is_async : {true, true, false}) {
      launch(graph, stream);
      EXPECT_EQ(read(output, stream), 3);
      must(is_async ? streampool_cuda_free_async(output, stream)
                    : streampool_cuda_free_sync(output));
    }
    launch(graph, stream);
    check(driver().stream_synchronize(stream));

    // A real driver may drop graphs on the very thread that a stall holds up.
    if (std::getenv("CUDA_STAND_IN_VERSION") == nullptr) return;
    const Stall stall(Queue::wrap(device(), stream));
    must(streampool_cuda_free_async(output, stream));
    graph.reset();
    ASSERT_TRUE(eventually([&] { return tight.stats().allocated_bytes == 0; }));
    EXPECT_THROW((void)tight.allocate_sync(kWhole), OutOfMemory);
  });
}

TEST_P(LookAlikes, ACaptureFreesABlockOnAnotherDevicesStream) {
  if (!has_two_devices()) GTEST_SKIP() << "it needs two devices";
  const Device second(Backend::cuda, 1);
  const OwnedStream far = create_stream(second.native());
  const CurrentContext current(device().native());
  const auto follow = [](CUstream waiter, const Device& of, CUstream leader) {
    const Event event = Queue::wrap(of, leader).record();
    check(driver().stream_wait_event(waiter, static_cast<CUevent>(event.native()), 0));
  };
  OwnedGraph graph = capture(stream, [&] {
    void* const block = allocate(1000, stream);
    set(block, 1, stream);
    follow(far.get(), device(), stream);
    must(streampool_cuda_free_async(block, far.get()));
    EXPECT_FALSE(pointer_info(block));
    follow(stream, second, far.get());
  });
  launch(graph, stream);
  graph.reset();
  EXPECT_TRUE(gets_all_back());
}

TEST_P(LookAlikes, FreeWaitsForTheDeviceOnlyWithCudaMallocsMemory) {
  const CurrentContext current(device().native());
  CUdeviceptr plain = 0;
  check(driver().mem_alloc(&plain, kMebibyte));
  void* const pooled = allocate(1000, stream);
  const Queue busy(device());
  Stall stall(busy);
  must(streampool_cuda_free_sync(pooled));
  EXPECT_FALSE(stall.is_over());
  stall.end();
  must(streampool_cuda_free_sync(std::bit_cast<void*>(plain)));
  EXPECT_TRUE(stall.is_over());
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
