// Large pinned segments, which are registered, beside the driver's own.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <string>
#include <vector>

#include "backends/cuda/context.hpp"
#include "backends/cuda/pinned_memory.hpp"
#include "backends/cuda/pointers.hpp"
#include "streampool/streampool.hpp"
#include "test/backends/cuda_fixture.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using cuda::PinnedMemory;
using cuda::PointerType;
using engine::Extent;
using Kind = engine::MemoryKind;

constexpr std::size_t kLarge = PinnedMemory::kSmallestRegistered;
constexpr std::size_t kSmall = kLarge - engine::kMinAlignment;

unsigned char* bytes_of(Extent memory) { return std::bit_cast<unsigned char*>(memory.address); }

bool is_mapped(void* page) { return msync(page, 1, MS_ASYNC) == 0; }

class CudaPinned : public CudaKindsTest {
 protected:
  CudaPinned() {
    calls.clear();
    register_result = CUDA_SUCCESS;
  }

  /// Notes each way that memory is pinned, and answers a registration with `register_result`.
  static cuda::Driver watched(cuda::Driver changed = driver()) {
    changed.mem_host_alloc = [](void** memory, std::size_t size, unsigned flags) {
      calls += "alloc ";
      return driver().mem_host_alloc(memory, size, flags);
    };
    changed.mem_host_register = [](void* memory, std::size_t size, unsigned flags) {
      calls += "register ";
      last_offered = memory;
      return register_result != CUDA_SUCCESS ? register_result
                                             : driver().mem_host_register(memory, size, flags);
    };
    return changed;
  }

  /// The calls that segments of these sizes take, one after the other.
  static std::string calls_for(const std::vector<std::size_t>& sizes,
                               const cuda::Driver& changed = watched(), Kind kind = Kind::kHost) {
    calls.clear();
    const cuda::Context context(changed, 0);
    PinnedMemory memory(context, kind);
    for (const std::size_t size : sizes) {
      const Extent segment{memory.allocate(size).value(), size};
      EXPECT_EQ(cuda::look_up(context, segment.end() - 1).type, PointerType::kPinned);
      memory.deallocate(segment);
      EXPECT_EQ(cuda::look_up(context, segment.address).type, PointerType::kOrdinary);
    }
    return calls;
  }

  engine::MemoryProvider& pinned() { return *backend->memory_of(Kind::kHost); }
  Extent allocate(std::size_t size) { return {pinned().allocate(size).value(), size}; }

  static inline std::string calls;
  static inline CUresult register_result = CUDA_SUCCESS;
  static inline void* last_offered = nullptr;
};

TEST_F(CudaPinned, OnlyLargeSegmentsAreRegistered) {
  if (cuda::Context(driver(), 0)
          .supports(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)) {
    GTEST_SKIP() << "registering locks nothing for this device";
  }
  EXPECT_EQ(calls_for({kSmall, kLarge, (3 * kLarge) + 256}), "alloc register register ");
  EXPECT_FALSE(is_mapped(last_offered));
  EXPECT_EQ(calls_for({kLarge}, watched(), Kind::kWriteCombined), "alloc ");
}

TEST_F(CudaPinned, NoneIsRegisteredWhereThatWouldMakeOtherMemory) {
  for (const cuda::Driver& changed :
       {driver_with<CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 0>(),
        driver_with<CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0>(),
        driver_with<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 1>()}) {
    EXPECT_EQ(calls_for({kLarge}, watched(changed)), "alloc ");
  }
}

TEST_F(CudaPinned, AnotherDeviceWithAddressesOfItsOwnRulesRegisteringOut) {
  if (cuda::count_devices(driver()) < 2) GTEST_SKIP() << "no second cuda device";
  cuda::Driver changed = watched();
  changed.device_get_attribute = [](int* value, CUdevice_attribute which, CUdevice device) {
    *value = 0;
    return device == 1 && which == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
               ? CUDA_SUCCESS
               : driver().device_get_attribute(value, which, device);
  };
  EXPECT_EQ(calls_for({kLarge}, changed), "alloc ");
}

TEST_F(CudaPinned, TheDriverAllocatesWhatItWillNotRegister) {
  const cuda::Driver changed =
      watched(driver_with<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0>());
  register_result = CUDA_ERROR_NOT_SUPPORTED;
  EXPECT_EQ(calls_for({kLarge, kLarge}, changed), "register alloc alloc ");
  register_result = CUDA_ERROR_OUT_OF_MEMORY;
  EXPECT_EQ(calls_for({kLarge, kLarge}, changed), "register alloc register alloc ");
  register_result = CUDA_ERROR_UNKNOWN;
  EXPECT_TRUE(fails_with(engine::Failure::Cause::kDriver, "cuMemHostRegister",
                         [&] { calls_for({kLarge}, changed); }));
  EXPECT_FALSE(is_mapped(last_offered));
}

TEST_F(CudaPinned, ASegmentThatAResetUnregisteredIsStillGivenBack) {
  const cuda::Driver changed =
      driver_with<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0>();
  const cuda::Context context(changed, 0);
  PinnedMemory memory(context, Kind::kHost);
  const Extent segment{memory.allocate(kLarge).value(), kLarge};
  check(context.invoke(driver().mem_host_unregister, bytes_of(segment)));
  memory.deallocate(segment);
  EXPECT_FALSE(is_mapped(bytes_of(segment)));
}

TEST_F(CudaPinned, EveryContextKnowsALargeSegmentByTheHostsAddress) {
  const Extent segment = allocate(kLarge);
  const OwnedContext other = create_context();
  for (CUcontext context : {primary_context(), other.get()}) {
    const Current current(context);
    CUdeviceptr mapped = 0;
    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuMemHostGetDevicePointer, 3020)(
        &mapped, bytes_of(segment) + 512, 0));
    EXPECT_EQ(mapped, segment.address + 512);
  }
  pinned().deallocate(segment);
}

TEST_F(CudaPinned, AfterAForkTheParentTheChildAndTheDeviceSeeTheSameBytes) {
  const CudaSegment on_device(*backend, Kind::kDevice);
  const Extent segment = allocate(kLarge);
  unsigned char* const bytes = bytes_of(segment);
  bytes[0] = 1;
  const pid_t child = fork();
  if (child == 0) {
    bytes[1] = bytes[0] + 1;
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  bytes[2] = 3;
  commands().copy(kQueue, on_device.address(), segment.address, 3);
  commands().copy(kQueue, segment.end() - 3, on_device.address(), 3);
  queues().synchronize(kQueue);
  EXPECT_EQ(std::memcmp(bytes + kLarge - 3, "\1\2\3", 3), 0);
  pinned().deallocate(segment);
}

TEST_F(CudaPinned, ALargeBlockStaysPinnedPoolMemoryThroughAnImport) {
  const OwnedContext context = create_context();
  const Device device = Device::wrap(Backend::cuda, context.get());
  const Pool pool(device, MemoryKind::host);
  auto* const block = static_cast<char*>(pool.allocate_sync(kLarge));
  for (const std::size_t size : {kLarge, kLarge / 2}) HostImport(device, block, size).reset();
  EXPECT_EQ(cuda::look_up(cuda::Context(driver(), context.get()), address_of(block)).type,
            PointerType::kPinned);
  EXPECT_EQ(pointer_info(block + 100).value().kind, MemoryKind::host);
  pool.deallocate_sync(block);
}

}  // namespace
}  // namespace streampool::test
