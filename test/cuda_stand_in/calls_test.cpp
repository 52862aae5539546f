// Looking functions up, contexts, streams, events, captures and graphs.
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "test/cuda_stand_in/fixture.hpp"
#include "test/support/eventually.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

class Lookup : public DriverTest {
 protected:
  static void* find(const char* name, int version) { return cu().find<void*>(name, version); }

  static int driver_version() { return cu().version(); }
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
  // Older headers do not promise it.
  if (driver_version() >= 13000) {
    EXPECT_EQ(look_up("cuInit", &function, driver_version() + 1000, 0, &status),
              CUDA_ERROR_INVALID_VALUE);
  }
}

TEST_F(Lookup, TheBackendNeverTakesAnOlderFunctionForANewerOne) {
  EXPECT_NE(find("cuStreamGetCaptureInfo", driver_version()), nullptr);
  EXPECT_EQ(find("cuStreamGetCaptureInfo", driver_version() + 10), nullptr);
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

class Graphs : public DriverTest {
 protected:
  using Nodes = std::set<CUgraphNode>;
  using Flag = std::shared_ptr<std::atomic<bool>>;

  struct Info {
    CUstreamCaptureStatus status{};
    cuuint64_t id = 0;
    CUgraph graph = nullptr;
    Nodes frontier;
  };

  static Info info_of(CUstream of) {
    Info info;
    const CUgraphNode* nodes = nullptr;
    std::size_t count = 0;
    must(CUDA(cuStreamGetCaptureInfo, 11030)(of, &info.status, &info.id, &info.graph, &nodes,
                                             &count));
    info.frontier = {nodes, nodes + count};
    return info;
  }

  void begin() { must(CUDA(cuStreamBeginCapture, 10010)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); }

  /// Keeps only the executable.
  CUgraphExec end() {
    CUgraph graph = nullptr;
    must(CUDA(cuStreamEndCapture, 10000)(stream, &graph));
    CUgraphExec executable = nullptr;
    must(CUDA(cuGraphInstantiateWithFlags, 11040)(&executable, graph, 0));
    must(CUDA(cuGraphDestroy, 10000)(graph));
    return executable;
  }

  static void wait(CUstream waiting, CUstream awaited) {
    CUevent event = make_event();
    must(cu().event_record(event, awaited));
    must(cu().stream_wait_event(waiting, event, 0));
  }

  /// Gives the capture's graph a user object, whose destructor sets the flag.
  Flag watch_graph() {
    Flag is_gone = std::make_shared<std::atomic<bool>>(false);
    const auto set = [](void* flag) { **std::unique_ptr<Flag>(static_cast<Flag*>(flag)) = true; };
    CUuserObject object = nullptr;
    must(CUDA(cuUserObjectCreate, 11030)(&object, new Flag(is_gone), set, 2,
                                         CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    must(CUDA(cuGraphRetainUserObject, 11030)(info_of(stream).graph, object, 1,
                                              CU_GRAPH_USER_OBJECT_MOVE));
    must(CUDA(cuUserObjectRelease, 11030)(object, 1));
    return is_gone;
  }
};

TEST_F(Graphs, ShowTheFrontiersAndEdgesOfAForkAndAJoin) {
  const CUdeviceptr memory = allocate();
  CUstream side = make_stream();
  const auto add_node = [&](CUstream to) {
    must(cu().memset_d8_async(memory, 0, 1, to));
    return *info_of(to).frontier.begin();
  };
  begin();
  const Info first = info_of(stream);
  EXPECT_TRUE(first.frontier.empty());
  EXPECT_EQ(info_of(side).status, CU_STREAM_CAPTURE_STATUS_NONE);
  CUgraphNode root = add_node(stream);
  wait(side, stream);
  EXPECT_EQ(info_of(side).id, first.id);
  EXPECT_EQ(info_of(side).frontier, Nodes{root});
  const Nodes branches{add_node(stream), add_node(side)};
  wait(stream, side);
  EXPECT_EQ(info_of(stream).frontier, branches);

  std::array<CUgraphNode, 3> found{root, root, root};
  std::size_t count = found.size();
  must(CUDA(cuGraphNodeGetDependencies, 10000)(add_node(stream), found.data(), &count));
  EXPECT_EQ(count, 2U);
  EXPECT_EQ((Nodes{found[0], found[1]}), branches);
  EXPECT_EQ(found[2], nullptr);
  must(CUDA(cuGraphExecDestroy, 10000)(end()));

  begin();
  EXPECT_NE(info_of(stream).id, first.id);
  wait(side, stream);
  add_node(side);
  CUgraph graph = nullptr;
  EXPECT_EQ(CUDA(cuStreamEndCapture, 10000)(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

TEST_F(Graphs, RunAtEachLaunchAndReadPageableMemoryOnlyThen) {
  const CUdeviceptr memory = allocate();
  auto* const result = static_cast<char*>(allocate_pinned());
  char source = 0;
  begin();
  must(cu().memcpy_async(memory, address_of(&source), 1, stream));
  must(cu().memcpy_async(address_of(result), memory, 1, stream));
  CUgraphExec executable = end();
  for (source = 'a'; source != 'c'; ++source) {
    must(CUDA(cuGraphLaunch, 10000)(executable, stream));
    must(cu().stream_synchronize(stream));
    EXPECT_EQ(*result, source);
  }
  must(CUDA(cuGraphExecDestroy, 10000)(executable));
}

TEST_F(Graphs, KeepTheirUserObjectsThroughLaunchesThatFollowEachOther) {
  const CUdeviceptr memory = allocate();
  CUstream side = make_stream();
  begin();
  const Flag is_gone = watch_graph();
  must(cu().memset_d8_async(memory, 0, 1, stream));
  CUgraphExec executable = end();
  Gate gate;
  submit(stream, gate.task());
  for (CUstream to : {stream, side}) must(CUDA(cuGraphLaunch, 10000)(executable, to));
  must(CUDA(cuGraphExecDestroy, 10000)(executable));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(cu().stream_query(side), CUDA_ERROR_NOT_READY);
  EXPECT_FALSE(*is_gone);
  gate.open();
  must(cu().stream_synchronize(side));
  EXPECT_TRUE(eventually([&] { return is_gone->load(); }));
}

TEST_F(Graphs, DropTheirUserObjectsIfTheCaptureIsVoided) {
  begin();
  const Flag is_gone = watch_graph();
  EXPECT_EQ(cu().stream_synchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(info_of(stream).status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  CUgraph graph = nullptr;
  EXPECT_EQ(CUDA(cuStreamEndCapture, 10000)(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_TRUE(eventually([&] { return is_gone->load(); }));
}

}  // namespace
}  // namespace streampool::test
