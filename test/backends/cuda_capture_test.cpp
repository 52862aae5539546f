// The backend must never void a graph capture.
#include <functional>
#include <future>
#include <optional>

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
  const CudaSlab shared(*backend, engine::MemoryKind::kShared);
  during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle capturing) {
    EXPECT_TRUE(fails_with(engine::Failure::Cause::kUnsupported, "captured", [&] {
      commands().prefetch(capturing, shared.extent(), engine::Place::kDevice);
    }));
  });
}

TEST_F(CudaCapture, ACopyWithinTheHostIsCapturedAndNotRun) {
  const CudaSlab pinned(*backend, engine::MemoryKind::kHost);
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
    std::optional<CudaSlab> slab;
    during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) { slab.emplace(*backend, kind); });
    during_capture(CU_STREAM_NON_BLOCKING, [&](QueueHandle) { slab.reset(); });
  }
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

TEST_F(CudaCapture, TheThreadsCaptureModeIsLeftAsFound) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  check(driver().exchange_capture_mode(&mode));
  use_everything(*backend, to_queue(CU_STREAM_LEGACY));
  check(driver().exchange_capture_mode(&mode));
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

}  // namespace
}  // namespace streampool::test
