// Looking functions up, contexts, streams, events and captures.
#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>

#include "test/cuda_stand_in/fixture.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

class Lookup : public DriverTest {
 protected:
  static void* find(const char* name, int version) { return cu().find<void*>(name, version); }

  static int driver_version() {
    int version = 0;
    must(cu().driver_get_version(&version));
    return version;
  }
};

TEST_F(Lookup, FailsAboveTheDriversVersionButNotForAnUnknownName) {
  const auto look_up = CUDA(cuGetProcAddress, 12000);
  void* function = &function;
  CUdriverProcAddressQueryResult status{};
  EXPECT_EQ(look_up("cuNoSuchThing", &function, 12000, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(function, nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  EXPECT_EQ(look_up("cuStreamGetId", &function, 11080, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(function, nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  EXPECT_EQ(look_up("cuInit", &function, driver_version() + 1000, 0, &status),
            CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Lookup, GivesTheFunctionOfTheVersionAskedFor) {
  const int version = driver_version();
  if (const char* const posed = std::getenv("CUDA_STAND_IN_VERSION")) {
    EXPECT_EQ(std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10), posed);
  }
  EXPECT_EQ(find("cuCtxRecordEvent", version) != nullptr, version >= 12050);
  EXPECT_EQ(find("cuMemAdvise", version) != find("cuMemAdvise", 8000), version >= 12020);
  EXPECT_EQ(find("cuCtxGetDevice", version) != find("cuCtxGetDevice", 2000), version >= 13000);
}

using Contexts = DriverTest;

TEST_F(Contexts, AThreadWithoutOneIsRefused) {
  std::jthread([] {
    CUdeviceptr address = 0;
    CUstream created = nullptr;
    CUcontext popped = nullptr;
    EXPECT_EQ(cu().mem_alloc(&address, kSize), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cu().stream_create(&created, 0), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cu().stream_synchronize(CU_STREAM_LEGACY), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cu().ctx_pop_current(&popped), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

TEST_F(Contexts, AnEventOfAnotherCanBeAwaitedButNotRecorded) {
  push_new_context(0);
  CUevent foreign = make_event();
  must(cu().event_record(foreign, nullptr));
  EXPECT_EQ(cu().event_record(foreign, stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cu().stream_wait_event(stream, foreign, 0), CUDA_SUCCESS);
}

using Streams = DriverTest;

TEST_F(Streams, AHandleComesBackWithAnotherId) {
  unsigned long long first = 0;
  unsigned long long second = 0;
  must(cu().stream_get_id(stream, &first));
  must(cu().stream_destroy(stream));
  ASSERT_EQ(make_stream(), stream);
  must(cu().stream_get_id(stream, &second));
  EXPECT_NE(first, second);
}

TEST_F(Streams, TheLegacyOneHoldsUpOnlyBlockingOnes) {
  CUstream blocking = make_stream(CU_STREAM_DEFAULT);
  const CUdeviceptr memory = allocate();
  CUevent event = make_event();
  Gate gate;
  submit(CU_STREAM_LEGACY, gate.task());
  must(cu().memset_d8_async(memory, 0, 1, blocking));
  must(cu().event_record(event, blocking));
  must(cu().memset_d8_async(memory + 1, 0, 1, stream));
  must(cu().stream_synchronize(stream));
  EXPECT_EQ(cu().event_query(event), CUDA_ERROR_NOT_READY);
  gate.open();
  EXPECT_EQ(cu().event_synchronize(event), CUDA_SUCCESS);
}

TEST_F(Streams, AHostFunctionMayNotCallTheDriver) {
  if (std::getenv("CUDA_STAND_IN_VERSION") == nullptr) {
    GTEST_SKIP() << "a real driver need not report it, and 580 hangs";
  }
  std::atomic<CUresult> result = CUDA_SUCCESS;
  submit(stream, [&] { result = cu().stream_synchronize(stream); });
  must(cu().stream_synchronize(stream));
  EXPECT_EQ(result, CUDA_ERROR_NOT_PERMITTED);
}

class Captures : public DriverTest {
 protected:
  /// Expects `call` to give `expected` during a global capture, and a failure to void the capture.
  void expect(CUresult expected, const std::function<CUresult()>& call) {
    must(CUDA(cuStreamBeginCapture, 10010)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(call(), expected);
    CUgraph graph = nullptr;
    EXPECT_EQ(CUDA(cuStreamEndCapture, 10000)(stream, &graph),
              expected == CUDA_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (graph != nullptr) must(CUDA(cuGraphDestroy, 10000)(graph));
  }

  void expect_relaxed(CUresult expected, const std::function<CUresult()>& call) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    must(cu().exchange_capture_mode(&mode));
    expect(expected, call);
    must(cu().exchange_capture_mode(&mode));
  }
};

TEST_F(Captures, AreVoidedByAnUnsafeCallUnlessTheThreadIsRelaxed) {
  CUevent event = make_event();
  must(cu().event_record(event, stream));
  must(cu().event_synchronize(event));
  CUdeviceptr address = 0;
  const auto query = [&] { return cu().event_query(event); };
  const auto allocate_more = [&] { return cu().mem_alloc(&address, kSize); };
  expect(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, query);
  expect(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, allocate_more);
  expect_relaxed(CUDA_SUCCESS, query);
  expect_relaxed(CUDA_SUCCESS, allocate_more);
}

TEST_F(Captures, AreVoidedByAConflictInAnyMode) {
  CUevent event = make_event();
  unsigned long long id = 0;
  constexpr CUresult kUnsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  expect_relaxed(kUnsupported, [&] { return cu().stream_get_id(stream, &id); });
  expect_relaxed(kUnsupported, [&] { return cu().stream_synchronize(stream); });
  expect_relaxed(kUnsupported, cu().ctx_synchronize);
  if (cu().ctx_record_event != nullptr) {
    expect_relaxed(kUnsupported, [&] { return cu().ctx_record_event(context, event); });
  }
  must(cu().event_record(event, nullptr));
  expect_relaxed(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                 [&] { return cu().stream_wait_event(stream, event, 0); });
  expect_relaxed(CUDA_ERROR_CAPTURED_EVENT, [&] {
    must(cu().event_record(event, stream));
    return cu().event_query(event);
  });
}

}  // namespace
}  // namespace streampool::test
