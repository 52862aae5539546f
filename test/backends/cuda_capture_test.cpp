// The backend must never void a graph capture.
#include <gmock/gmock.h>

#include <array>
#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/cuda/streams.hpp"
#include "test/backends/cuda_fixture.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using engine::QueueHandle;

class CudaCapture : public CudaKindsTest {
 protected:
  /// Runs `action` while a new stream captures in global mode, the strictest, and expects a graph.
  void during_capture(unsigned stream_flags, const std::function<void(QueueHandle)>& action) {
    const Current current(primary_context());
    CUstream stream = nullptr;
    check(driver().stream_create(&stream, stream_flags));
    const std::optional<std::uint64_t> id = queues().identify(to_queue(stream));

    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuStreamBeginCapture, 10010)(
        stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_NO_THROW(action(to_queue(stream)));
    CUgraph graph = nullptr;
    EXPECT_EQ(STREAMPOOL_CUDA_FUNCTION(driver(), cuStreamEndCapture, 10000)(stream, &graph),
              CUDA_SUCCESS);
    if (graph != nullptr) {
      check(STREAMPOOL_CUDA_FUNCTION(driver(), cuGraphDestroy, 10000)(graph));
    }

    EXPECT_EQ(queues().identify(to_queue(stream)), id);
    check(driver().stream_destroy(stream));
  }
};

TEST_F(CudaCapture, ACapturingStreamHasNoId) {
  during_capture(CU_STREAM_NON_BLOCKING,
                 [&](QueueHandle capturing) { EXPECT_FALSE(queues().identify(capturing)); });
}

TEST_F(CudaCapture, ACapturingStreamCanBeChecked) {
  during_capture(CU_STREAM_NON_BLOCKING,
                 [&](QueueHandle capturing) { queues().check_queue(capturing); });
}

TEST_F(CudaCapture, TheLegacyStreamHasNoIdWhileABlockingStreamCaptures) {
  during_capture(CU_STREAM_DEFAULT,
                 [&](QueueHandle) { EXPECT_FALSE(queues().identify(to_queue(CU_STREAM_LEGACY))); });
  EXPECT_TRUE(queues().identify(to_queue(CU_STREAM_LEGACY)));
}

TEST_F(CudaCapture, AHostTaskIsRefused) {
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle capturing) {
    EXPECT_TRUE(fails_with(engine::Failure::Cause::kUnsupported, "captured",
                           [&] { queues().submit(capturing, [] {}); }));
  });
}

TEST_F(CudaCapture, APrefetchIsRefused) {
  const CudaSegment shared(*backend, engine::MemoryKind::kShared);
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle capturing) {
    EXPECT_TRUE(fails_with(engine::Failure::Cause::kUnsupported, "captured", [&] {
      commands().prefetch(capturing, shared.extent(), engine::Place::kDevice);
    }));
  });
}

TEST_F(CudaCapture, ACopyWithinTheHostIsCapturedAndNotRun) {
  const CudaSegment pinned(*backend, engine::MemoryKind::kHost);
  pinned.bytes()[0] = 1;
  pinned.bytes()[1] = 2;
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle capturing) {
    commands().copy(capturing, pinned.address() + 1, pinned.address(), 1);
  });
  EXPECT_EQ(pinned.bytes()[1], 2);
}

TEST_F(CudaCapture, EveryKindMayBeAllocatedAndFreed) {
  for (const engine::MemoryKind kind : kCudaKinds) {
    SCOPED_TRACE(testing::Message() << "kind " << static_cast<int>(kind));
    std::optional<CudaSegment> segment;
    during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) { segment.emplace(*backend, kind); });
    during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) { segment.reset(); });
  }
}

TEST_F(CudaCapture, ALargePinnedSegmentMayBeAllocatedAndFreed) {
  engine::MemoryProvider& pinned = *backend->memory_of(engine::MemoryKind::kHost);
  engine::Extent segment{0, 32 * engine::kMiB};
  during_capture(CU_STREAM_NON_BLOCKING,
                 [&](QueueHandle) { segment.address = pinned.allocate(segment.size).value(); });
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) { pinned.deallocate(segment); });
}

TEST_F(CudaCapture, TheCapturingThreadMayUseMemoryAndOtherStreams) {
  const QueueHandle other = queues().create_queue();
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) { use_everything(*backend, other); });
  queues().destroy_queue(other);
}

TEST_F(CudaCapture, AnotherThreadMayUseMemoryAndOtherStreams) {
  const QueueHandle other = queues().create_queue();
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) {
    std::async(std::launch::async, [&] { use_everything(*backend, other); }).get();
  });
  queues().destroy_queue(other);
}

TEST_F(CudaCapture, ANodeMayHaveManyPredecessors) {
  const CudaSegment segment(*backend, engine::MemoryKind::kDevice);
  engine::CaptureProvider& captures = *backend->captures();
  const auto add_node = [&](QueueHandle queue) {
    commands().fill(queue, {segment.address(), 1}, std::array{std::byte{7}});
    return captures.point_of(queue).value().frontier.at(0);
  };
  const auto follow = [&](QueueHandle later, QueueHandle earlier) {
    const engine::EventHandle event = queues().record(earlier, engine::EventHandle::kNone);
    queues().wait(later, event);
    queues().destroy_event(event);
  };
  std::array<QueueHandle, 20> forks{};
  for (QueueHandle& fork : forks) fork = queues().create_queue();
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle origin) {
    for (const QueueHandle fork : forks) follow(fork, origin);
    std::vector<engine::GraphNode> roots;
    for (const QueueHandle fork : forks) {
      roots.push_back(add_node(fork));
      follow(origin, fork);
    }
    EXPECT_THAT(captures.predecessors(roots[0]), testing::IsEmpty());
    EXPECT_THAT(captures.predecessors(add_node(origin)), testing::UnorderedElementsAreArray(roots));
  });
  for (const QueueHandle fork : forks) queues().destroy_queue(fork);
}

TEST_F(CudaCapture, AKernelThatMayStartEarlyHasItsPredecessor) {
  if (cuda::Context(driver(), 0).attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) < 9 ||
      driver().find<void*>("cuGraphNodeGetDependencies", 12030) == nullptr) {
    GTEST_SKIP() << "edge data needs compute capability 9 and CUDA 12.3";
  }
  const Current current(primary_context());
  CUmodule module = nullptr;
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuModuleLoadData, 2000)(
      &module,
      ".version 7.8\n.target sm_90\n.address_size 64\n"
      ".visible .entry delay(.param .u64 unused) { ret; }\n"));
  CUfunction kernel = nullptr;
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuModuleGetFunction, 2000)(&kernel, module, "delay"));
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle capturing) {
    const auto launch = [&](int may_start_early) {
      CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
      early.value.programmaticStreamSerializationAllowed = may_start_early;
      const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, cuda::to_stream(capturing), &early, 1};
      std::uint64_t unused = 0;
      void* argument = &unused;
      check(STREAMPOOL_CUDA_FUNCTION(driver(), cuLaunchKernelEx, 11060)(&config, kernel, &argument,
                                                                        nullptr));
      return backend->captures()->point_of(capturing).value().frontier.at(0);
    };
    const engine::GraphNode first = launch(0);
    EXPECT_EQ(backend->captures()->predecessors(launch(1)), std::vector{first});
  });
  check(STREAMPOOL_CUDA_FUNCTION(driver(), cuModuleUnload, 2000)(module));
}

TEST_F(CudaCapture, NoTwoThreadsLookIntoAGraphAtOnce) {
  if (StandIn().intercept == nullptr) GTEST_SKIP() << "only the stand-in's calls can be held up";
  static std::function<void()> meanwhile;
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle capturing) {
    engine::CaptureProvider& captures = *backend->captures();
    const CudaSegment segment(*backend, engine::MemoryKind::kDevice);
    commands().fill(capturing, {segment.address(), 1}, std::array{std::byte{7}});
    const engine::GraphNode node = captures.point_of(capturing).value().frontier.at(0);

    std::vector<std::future<void>> others;
    meanwhile = [&] {
      others.push_back(std::async(std::launch::async, [&] { captures.point_of(capturing); }));
      EXPECT_EQ(others.back().wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
    };
    StandIn().intercept([](const char* call) {
      const std::string_view name = call;
      if (name == "cuStreamGetCaptureInfo" || name.starts_with("cuGraph")) meanwhile();
      return CUDA_SUCCESS;
    });
    captures.point_of(capturing);
    captures.predecessors(node);
    captures.on_drop(capturing, [] {});
    StandIn().intercept(nullptr);
    EXPECT_GE(others.size(), 4U);
  });
}

TEST_F(CudaCapture, TheThreadsCaptureModeIsLeftAsFound) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  check(driver().exchange_capture_mode(&mode));
  use_everything(*backend, to_queue(CU_STREAM_LEGACY));
  check(driver().exchange_capture_mode(&mode));
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

}  // namespace
}  // namespace streampool::test
