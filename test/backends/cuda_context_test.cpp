// Loading the driver, contexts and default streams.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "backends/cuda/context.hpp"
#include "backends/cuda/pages.hpp"
#include "backends/cuda/sharing.hpp"
#include "backends/cuda/streams.hpp"
#include "test/backends/cuda_fixture.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::EventHandle;
using engine::QueueHandle;
using Cause = engine::Failure::Cause;

TEST(CudaDriver, AMissingLibraryIsNamed) {
  EXPECT_TRUE(fails_with(Cause::kUnavailable, "libno_such_cuda.so.1",
                         [] { const cuda::Driver driver("libno_such_cuda.so.1"); }));
}

TEST(CudaDriver, ALibraryWithoutTheLookupFunctionIsTooOld) {
  EXPECT_TRUE(fails_with(Cause::kUnavailable, "older than CUDA 12.0",
                         [] { const cuda::Driver driver("libm.so.6"); }));
}

TEST(CudaDriver, OpenAgreesWithProbe) {
  const engine::Probe probe = cuda::probe();
  if (probe.device_count == 0) {
    EXPECT_TRUE(fails_with(Cause::kUnavailable, probe.detail, [] { cuda::open(0); }));
  } else {
    EXPECT_EQ(cuda::open(probe.device_count - 1)->ordinal(), probe.device_count - 1);
  }
}

TEST(CudaDriver, ANullContextIsRejected) {
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "null", [] { cuda::wrap(nullptr); }));
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "null", [] { cuda::primary_ordinal(nullptr); }));
}

class CudaContext : public CudaTest {
 protected:
  static void use_every_stream(engine::Backend& device) {
    engine::QueueProvider& streams = device.queues();
    const QueueHandle created = streams.create_queue();
    for (const QueueHandle queue :
         {created, to_queue(nullptr), to_queue(CU_STREAM_LEGACY), to_queue(CU_STREAM_PER_THREAD)}) {
      use_everything(device, queue);
    }
    streams.destroy_event(streams.record_all(EventHandle::kNone));
    streams.destroy_queue(created);
  }
};

TEST_F(CudaContext, OnlyAnOpenDeviceHasAContext) {
  const int count = cuda::probe().device_count;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    EXPECT_EQ(has_primary_context(ordinal), ordinal == 0);
  }
  backend.reset();
  EXPECT_EQ(cuda::probe().device_count, count);
  EXPECT_FALSE(has_primary_context(0));
}

TEST_F(CudaContext, AThreadWithNoContextIsLeftWithNone) {
  std::jthread([] {
    use_every_stream(*cuda::open(0));
    EXPECT_EQ(current_context(), nullptr);
  }).join();
}

TEST_F(CudaContext, ItsOwnContextStaysCurrent) {
  const Current current(primary_context());
  use_every_stream(*backend);
  EXPECT_EQ(current_context(), primary_context());
}

TEST_F(CudaContext, AnotherContextStaysCurrent) {
  const OwnedContext other = create_context();
  {
    const Current current(other.get());
    use_every_stream(*cuda::open(0));
    EXPECT_EQ(current_context(), other.get());
  }
  EXPECT_EQ(current_context(), nullptr);
}

TEST_F(CudaContext, TheCallersContextIsUsedAndOutlivesTheBackend) {
  const OwnedContext own = create_context();
  {
    const std::unique_ptr<engine::Backend> wrapped = cuda::wrap(own.get());
    EXPECT_EQ(wrapped->native_context(), own.get());
    EXPECT_EQ(wrapped->ordinal(), 0);
    use_every_stream(*wrapped);

    const engine::Extent segment{wrapped->memory().allocate(2 * engine::kMiB).value(),
                                 2 * engine::kMiB};
    CUcontext owner = nullptr;
    {
      const Current current(primary_context());
      check(STREAMPOOL_CUDA_FUNCTION(driver(), cuPointerGetAttribute, 4000)(
          &owner, CU_POINTER_ATTRIBUTE_CONTEXT, segment.address));
    }
    EXPECT_EQ(owner, own.get());
    wrapped->memory().deallocate(segment);
  }
  EXPECT_EQ(current_context(), nullptr);
  const Current current(own.get());
  EXPECT_EQ(driver().ctx_synchronize(), CUDA_SUCCESS);
}

TEST_F(CudaContext, OnlyAPrimaryContextHasAPrimaryOrdinal) {
  const int last = cuda::probe().device_count - 1;
  const OwnedContext other = create_context();
  EXPECT_EQ(cuda::primary_ordinal(primary_context()), 0);
  EXPECT_EQ(cuda::primary_ordinal(cuda::open(last)->native_context()), last);
  EXPECT_EQ(cuda::primary_ordinal(other.get()), std::nullopt);
  EXPECT_EQ(current_context(), nullptr);

  backend.reset();
  EXPECT_FALSE(has_primary_context(0));
}

TEST_F(CudaContext, AskingWhetherAContextIsPrimaryCreatesNone) {
  const OwnedContext other = create_context();
  backend.reset();
  cuda::Driver watched = driver();
  watched.device_primary_ctx_retain = [](CUcontext* context, CUdevice device) {
    ADD_FAILURE() << "a primary context was created";
    return driver().device_primary_ctx_retain(context, device);
  };
  EXPECT_FALSE(cuda::Context(watched, other.get()).is_primary());
}

TEST_F(CudaContext, PrimaryContextsAreOneFamilyAndAnyOtherItsOwn) {
  EXPECT_EQ(cuda::open(cuda::probe().device_count - 1)->family(), backend->family());
  EXPECT_EQ(cuda::wrap(primary_context())->family(), backend->family());

  const OwnedContext first = create_context();
  const OwnedContext second = create_context();
  const std::unique_ptr<engine::Backend> wrapped = cuda::wrap(first.get());
  EXPECT_NE(wrapped->family(), backend->family());
  EXPECT_NE(wrapped->family(), cuda::wrap(second.get())->family());
  EXPECT_EQ(wrapped->family(), cuda::wrap(first.get())->family());
  EXPECT_FALSE(backend->can_access_peer(*wrapped));
}

TEST_F(CudaContext, AStreamOfAnotherContextIsRejected) {
  const OwnedContext other = create_context();
  const std::unique_ptr<engine::Backend> wrapped = cuda::wrap(other.get());
  const QueueHandle foreign = wrapped->queues().create_queue();
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "another context",
                         [&] { queues().check_queue(foreign); }));
  EXPECT_TRUE(fails_with(Cause::kDriver, "cuEventRecord failed: CUDA_ERROR_",
                         [&] { queues().record(foreign, EventHandle::kNone); }));
  wrapped->queues().destroy_queue(foreign);
}

TEST_F(CudaContext, NullIsTheLegacyStreamOfItsOwnContext) {
  const QueueHandle legacy = to_queue(CU_STREAM_LEGACY);
  EXPECT_EQ(queues().canonical(to_queue(nullptr)), legacy);
  EXPECT_FALSE(queues().is_per_thread(legacy));
  const std::uint64_t id = queues().identify(legacy).value();

  const OwnedContext other = create_context();
  const Current current(other.get());
  EXPECT_EQ(queues().identify(to_queue(nullptr)), id);
}

TEST_F(CudaContext, ThePerThreadStreamIsAnotherInEachThread) {
  const QueueHandle queue = to_queue(CU_STREAM_PER_THREAD);
  EXPECT_TRUE(queues().is_per_thread(queue));
  EXPECT_EQ(queues().canonical(queue), queue);
  const std::uint64_t id = queues().identify(queue).value();
  EXPECT_NE(queues().identify(to_queue(CU_STREAM_LEGACY)), id);
  std::jthread([&] { EXPECT_NE(queues().identify(queue).value(), id); }).join();
  EXPECT_EQ(queues().identify(queue), id);
}

TEST_F(CudaContext, EventsOnDefaultStreamsFollowTheirWork) {
  for (const QueueHandle queue : {to_queue(CU_STREAM_LEGACY), to_queue(CU_STREAM_PER_THREAD)}) {
    Gate gate;
    queues().submit(queue, gate.task());
    const EventHandle event = queues().record(queue, EventHandle::kNone);
    EXPECT_FALSE(queues().is_finished(event));
    gate.open();
    queues().synchronize(queue);
    EXPECT_TRUE(queues().is_finished(event));
    queues().destroy_event(event);
  }
}

TEST_F(CudaContext, EventsAreRecycled) {
  const QueueHandle queue = to_queue(CU_STREAM_LEGACY);
  const EventHandle event = queues().record(queue, EventHandle::kNone);
  EXPECT_EQ(queues().record(queue, event), event);
  queues().destroy_event(event);
  EXPECT_EQ(queues().record(queue, EventHandle::kNone), event);
  queues().destroy_event(event);
}

TEST_F(CudaContext, EventsPassToAndFromTheDriversOwnCalls) {
  const Current current(primary_context());
  const QueueHandle stalled = queues().create_queue();
  const QueueHandle follower = queues().create_queue();
  CUevent own = nullptr;
  check(driver().event_create(&own, CU_EVENT_DEFAULT));
  Gate gate;
  queues().submit(stalled, gate.task());
  check(driver().event_record(own, cuda::to_stream(stalled)));

  const EventHandle borrowed = queues().borrow_event(own);
  queues().wait(follower, borrowed);
  const EventHandle after = queues().record(follower, EventHandle::kNone);
  auto* const native = static_cast<CUevent>(queues().native_event(after));
  EXPECT_EQ(driver().event_query(native), CUDA_ERROR_NOT_READY);
  gate.open();
  queues().await(after);
  EXPECT_EQ(driver().event_query(native), CUDA_SUCCESS);

  queues().return_event(borrowed);
  const EventHandle next = queues().record(follower, EventHandle::kNone);
  EXPECT_NE(queues().native_event(next), own);
  EXPECT_EQ(driver().event_destroy(own), CUDA_SUCCESS);
  queues().destroy_event(next);
  queues().destroy_event(after);
  queues().destroy_queue(follower);
  queues().destroy_queue(stalled);
}

TEST_F(CudaContext, RecordAllWaitsWhereTheDriverCannotRecordAContext) {
  cuda::Driver older = driver();
  older.ctx_record_event = nullptr;
  const cuda::Context context(older, 0);
  cuda::Streams streams(context);

  std::atomic<bool> ran = false;
  const QueueHandle queue = streams.create_queue();
  streams.submit(queue, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    ran = true;
  });
  const EventHandle spare = streams.record(queue, EventHandle::kNone);
  streams.destroy_queue(queue);
  const EventHandle event = streams.record_all(spare);
  EXPECT_TRUE(ran);
  EXPECT_TRUE(streams.is_finished(event));
  streams.destroy_event(event);
}

class CudaPages : public CudaContext {
 protected:
  void SetUp() override {
    CudaContext::SetUp();
    if (!IsSkipped() &&
        (backend->pages() == nullptr ||
         !cuda::Context(driver(), 0)
              .supports(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))) {
      GTEST_SKIP() << "the device cannot export pages";
    }
  }

  bool exports(engine::PageHandle page) {
    const Current current(primary_context());
    int descriptor = -1;
    const CUresult result = STREAMPOOL_CUDA_FUNCTION(driver(), cuMemExportToShareableHandle, 10020)(
        &descriptor, static_cast<CUmemGenericAllocationHandle>(page),
        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    return result == CUDA_SUCCESS && close(descriptor) == 0;
  }
};

TEST_F(CudaPages, AreExportable) {
  engine::PageProvider& pages = *backend->pages();
  const engine::PageHandle page = pages.create(pages.granularity()).value();
  EXPECT_TRUE(exports(page));
  pages.destroy(page);
}

TEST_F(CudaPages, ArePlainWhereExportIsForbidden) {
  cuda::Driver strict = driver();
  strict.mem_create = [](CUmemGenericAllocationHandle* handle, std::size_t size,
                         const CUmemAllocationProp* wanted, unsigned long long flags) {
    return wanted->requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE
               ? driver().mem_create(handle, size, wanted, flags)
               : CUDA_ERROR_NOT_PERMITTED;
  };
  const cuda::Context context(strict, 0);
  cuda::Pages pages(context);
  const engine::PageHandle page = pages.create(pages.granularity()).value();
  EXPECT_FALSE(exports(page));
  pages.destroy(page);
}

class CudaRdma : public CudaPages {
 protected:
  void SetUp() override {
    CudaPages::SetUp();
    if (!IsSkipped() &&
        !cuda::Context(driver(), 0)
             .supports(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)) {
      GTEST_SKIP() << "the device has no GPUDirect RDMA for pages";
    }
  }

  static bool is_capable(CUdeviceptr address) {
    int value = 0;
    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuPointerGetAttribute, 4000)(
        &value, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, address));
    return value != 0;
  }

  /// Both sorts of page can be used and exported.
  void expect_pages(const cuda::Driver& changed, bool are_capable) {
    const Current current(primary_context());
    const cuda::Context context(changed, 0);
    cuda::Pages pages(context);
    cuda::Sharing sharing(context, &pages);
    const std::size_t size = sharing.registrable_granularity();
    const engine::Extent range{pages.reserve(size, size, 0).value(), size};
    for (const auto page : {sharing.create_registrable(size).value(), pages.create(size).value()}) {
      ASSERT_TRUE(pages.map(range, page, 0));
      EXPECT_TRUE(pages.set_access(range, engine::Access::kReadWrite));
      EXPECT_EQ(is_capable(range.address), are_capable);
      pages.unmap(range);
      pages.destroy(page);
    }
    pages.unreserve(range);
    const engine::PageHandle page = pages.create(size).value();
    EXPECT_TRUE(exports(page));
    pages.destroy(page);
  }
};

TEST_F(CudaRdma, PagesAreCapableWhereTheDeviceIs) {
  expect_pages(driver(), true);
  expect_pages(driver_with<CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0>(),
               false);
}

TEST_F(CudaRdma, PagesDoWithoutItWhereTheyCannotBeMade) {
  cuda::Driver strict = driver();
  strict.mem_create = [](CUmemGenericAllocationHandle* handle, std::size_t size,
                         const CUmemAllocationProp* wanted, unsigned long long flags) {
    return wanted->allocFlags.gpuDirectRDMACapable == 0
               ? driver().mem_create(handle, size, wanted, flags)
               : CUDA_ERROR_INVALID_DEVICE;
  };
  expect_pages(strict, false);
}

TEST_F(CudaRdma, PagesDoWithoutItWhereOnlyAccessToThemFailsAsUnderWsl2) {
  static bool is_newest_capable = false;
  cuda::Driver wsl2 = driver();
  wsl2.mem_create = [](CUmemGenericAllocationHandle* handle, std::size_t size,
                       const CUmemAllocationProp* wanted, unsigned long long flags) {
    is_newest_capable = wanted->allocFlags.gpuDirectRDMACapable != 0;
    return driver().mem_create(handle, size, wanted, flags);
  };
  wsl2.mem_set_access = [](CUdeviceptr address, std::size_t size, const CUmemAccessDesc* wishes,
                           std::size_t count) {
    return is_newest_capable ? CUDA_ERROR_UNKNOWN
                             : driver().mem_set_access(address, size, wishes, count);
  };
  expect_pages(wsl2, false);
}

TEST_F(CudaRdma, NeitherAFullDeviceNorAFailureOfEveryPageRulesItOut) {
  static CUresult refusal = CUDA_SUCCESS;
  cuda::Driver moody = driver();
  moody.mem_create = [](CUmemGenericAllocationHandle* handle, std::size_t size,
                        const CUmemAllocationProp* wanted, unsigned long long flags) {
    return refusal != CUDA_SUCCESS ? refusal : driver().mem_create(handle, size, wanted, flags);
  };
  const cuda::Context context(moody, 0);
  cuda::Pages pages(context);
  refusal = CUDA_ERROR_OUT_OF_MEMORY;
  EXPECT_EQ(pages.create(pages.granularity()), std::nullopt);
  refusal = CUDA_ERROR_UNKNOWN;
  EXPECT_TRUE(
      fails_with(Cause::kDriver, "cuMemCreate", [&] { pages.create(pages.granularity()); }));
  refusal = CUDA_SUCCESS;
  pages.destroy(pages.create(pages.granularity()).value());
  EXPECT_EQ(pages.properties().allocFlags.gpuDirectRDMACapable, 1);
}

TEST_F(CudaPages, WhatTheDriverCannotShareIsUnsupported) {
  cuda::Driver limited = driver();
  limited.mem_import = [](CUmemGenericAllocationHandle*, void*, CUmemAllocationHandleType) {
    return CUDA_ERROR_NOT_SUPPORTED;
  };
  limited.ipc_open_mem_handle = [](CUdeviceptr*, CUipcMemHandle, unsigned) {
    return CUDA_ERROR_TOO_MANY_PEERS;
  };
  const cuda::Context context(limited, 0);
  cuda::Sharing sharing(context, nullptr);
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "cuMemImportFromShareableHandle",
                         [&] { sharing.import_page({}, 2 * engine::kMiB); }));
  EXPECT_TRUE(
      fails_with(Cause::kUnsupported, "cuIpcOpenMemHandle", [&] { sharing.import_plain({}); }));
}

// Before CUDA 12.3 the attribute's number is in no header, so its answer means nothing.
TEST_F(CudaPages, AreRegistrableWhateverAnOlderDriverSaysOfFabrics) {
  const cuda::Driver boastful = driver_with<CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, 1>();
  const cuda::Context context(boastful, 0);
  cuda::Pages pages(context);
  cuda::Sharing sharing(context, &pages);
  pages.destroy(sharing.create_registrable(sharing.registrable_granularity()).value());
}

/// Gives back what it holds when static destructors run.
struct Straggler {
  ~Straggler() {
    if (backend != nullptr) {
      backend->queues().synchronize(queue);
      backend->queues().destroy_event(event);
      backend->queues().destroy_queue(queue);
      backend->memory().deallocate(segment);
    }
  }

  std::unique_ptr<engine::Backend> backend;
  QueueHandle queue{};
  EventHandle event{};
  engine::Extent segment{0, 2 * engine::kMiB};
};

// Made before the driver starts, so destroyed after it has shut down.
Straggler straggler;

using CudaDeathTest = CudaTest;

TEST_F(CudaDeathTest, GivingThingsBackAfterTheDriverHasShutDownIsHarmless) {
  // CUDA does not survive a plain fork.
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  const auto hold_and_exit = [&] {
    straggler.queue = queues().create_queue();
    straggler.event = queues().record(straggler.queue, EventHandle::kNone);
    straggler.segment.address = backend->memory().allocate(straggler.segment.size).value();
    straggler.backend = std::move(backend);
    std::exit(0);
  };
  EXPECT_EXIT(hold_and_exit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace streampool::test
