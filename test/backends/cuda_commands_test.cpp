// Copies, prefetching and advice, as the driver sees them.
#include <array>
#include <numeric>

#include "backends/cuda/commands.hpp"
#include "test/backends/cuda_fixture.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::Advice;
using engine::Extent;
using engine::MemoryKind;
using engine::Place;
using Cause = engine::Failure::Cause;

class CudaCommands : public CudaKindsTest {
 protected:
  /// For a list of devices, the first.
  int read(const CudaSegment& segment, CUmem_range_attribute attribute) {
    queues().synchronize(kQueue);
    const Current current(primary_context());
    int value = 0;
    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuMemRangeGetAttribute, 8000)(
        &value, sizeof(value), attribute, segment.address(), CudaSegment::kSize));
    return value;
  }
};

TEST_F(CudaCommands, OnlyReadOnlyMemoryStartsAsReadMostly) {
  constexpr CUmem_range_attribute kReadMostly = CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY;
  EXPECT_EQ(read(CudaSegment(*backend, MemoryKind::kReadOnlyShared), kReadMostly), 1);
  EXPECT_EQ(read(CudaSegment(*backend, MemoryKind::kShared), kReadMostly), 0);
}

TEST_F(CudaCommands, AdviceIsSetAndCleared) {
  struct Case {
    Advice advice;
    CUmem_range_attribute attribute;
    int set;
    int cleared = CU_DEVICE_INVALID;
  };
  const CudaSegment shared(*backend, MemoryKind::kShared);
  for (const auto& [advice, attribute, set, cleared] : {
           Case{Advice::kReadMostly, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, 1, 0},
           Case{Advice::kPreferDevice, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, 0},
           Case{Advice::kPreferHost, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, CU_DEVICE_CPU},
           Case{Advice::kAccessedByDevice, CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, 0},
           Case{Advice::kAccessedByHost, CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, CU_DEVICE_CPU},
       }) {
    SCOPED_TRACE(testing::Message() << "advice " << static_cast<int>(advice));
    commands().advise(kQueue, shared.extent(), advice, true);
    EXPECT_EQ(read(shared, attribute), set);
    commands().advise(kQueue, shared.extent(), advice, false);
    EXPECT_EQ(read(shared, attribute), cleared);
  }
}

TEST_F(CudaCommands, APrefetchGoesWhereItIsSent) {
  const CudaSegment shared(*backend, MemoryKind::kShared);
  commands().prefetch(kQueue, shared.extent(), Place::kDevice);
  EXPECT_EQ(read(shared, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION), 0);
  commands().prefetch(kQueue, shared.extent(), Place::kHost);
  EXPECT_EQ(read(shared, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION), CU_DEVICE_CPU);
}

TEST_F(CudaCommands, AdviceThatCudaLacksIsNamed) {
  const CudaSegment shared(*backend, MemoryKind::kShared);
  const auto give = [&](Advice advice) {
    commands().advise(kQueue, shared.extent(), advice, true);
  };
  EXPECT_TRUE(
      fails_with(Cause::kUnsupported, "non-atomic", [&] { give(Advice::kNonAtomicMostly); }));
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "cached", [&] { give(Advice::kCached); }));
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "uncached", [&] { give(Advice::kUncached); }));
}

TEST_F(CudaCommands, ALackOfConcurrentAccessIsNamed) {
  const cuda::Driver lacking = driver_with<CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 0>();
  const cuda::Context context(lacking, 0);
  cuda::Streams streams(context);
  cuda::Commands limited(context, streams);
  const CudaSegment shared(*backend, MemoryKind::kShared);

  EXPECT_TRUE(fails_with(Cause::kUnsupported, "CONCURRENT_MANAGED_ACCESS",
                         [&] { limited.prefetch(kQueue, shared.extent(), Place::kHost); }));
  for (const Advice advice : {Advice::kPreferDevice, Advice::kAccessedByDevice}) {
    EXPECT_TRUE(fails_with(Cause::kUnsupported, "CONCURRENT_MANAGED_ACCESS",
                           [&] { limited.advise(kQueue, shared.extent(), advice, true); }));
  }
  limited.advise(kQueue, shared.extent(), Advice::kReadMostly, true);
  EXPECT_EQ(read(shared, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY), 1);
}

TEST_F(CudaCommands, HintsTakeOnlyManagedMemory) {
  const CudaSegment device(*backend, MemoryKind::kDevice);
  const CudaSegment pinned(*backend, MemoryKind::kHost);
  const char ordinary = 0;
  for (const Extent memory : {device.extent(), pinned.extent(), Extent{address_of(&ordinary), 1}}) {
    EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "managed",
                           [&] { commands().prefetch(kQueue, memory, Place::kDevice); }));
    EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "managed",
                           [&] { commands().advise(kQueue, memory, Advice::kReadMostly, true); }));
  }
}

TEST_F(CudaCommands, WhatTheDriverRefusesIsAnInvalidArgument) {
  const CudaSegment device(*backend, MemoryKind::kDevice);
  const CudaSegment pinned(*backend, MemoryKind::kHost);
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "cuMemcpyAsync", [&] {
    commands().copy(kQueue, device.address(), pinned.address() + 1, CudaSegment::kSize);
  }));
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "cuMemsetD32Async", [&] {
    commands().fill(kQueue, {device.address() + 2, 4}, std::array<std::byte, 4>{});
  }));
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "not 8", [&] {
    commands().fill(kQueue, device.extent(), std::array<std::byte, 8>{});
  }));
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "null",
                         [&] { commands().copy(kQueue, pinned.address(), 0, 1); }));
}

TEST_F(CudaCommands, CopiesWithinTheHostWaitInTheStream) {
  const CudaSegment pinned(*backend, MemoryKind::kHost);
  const CudaSegment combined(*backend, MemoryKind::kWriteCombined);
  std::array<unsigned char, 64> first{};
  std::array<unsigned char, 64> second{};
  std::array<unsigned char, 64> last{};
  const engine::QueueHandle queue = queues().create_queue();

  Gate gate;
  queues().submit(queue, gate.task());
  commands().copy(queue, address_of(&second), address_of(&first), first.size());
  commands().copy(queue, pinned.address(), address_of(&second), first.size());
  commands().copy(queue, combined.address(), pinned.address(), first.size());
  commands().copy(queue, address_of(&last), combined.address(), first.size());
  std::iota(first.begin(), first.end(), 1);
  gate.open();
  queues().synchronize(queue);
  EXPECT_EQ(last, first);
  queues().destroy_queue(queue);
}

}  // namespace
}  // namespace streampool::test
