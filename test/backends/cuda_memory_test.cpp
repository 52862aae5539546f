// The kinds of memory, imports and capabilities, as the driver sees them.
#include <sys/mman.h>

#include <string>
#include <vector>

#include "backends/cuda/context.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/pointers.hpp"
#include "test/backends/cuda_fixture.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using cuda::PointerType;
using engine::Extent;
using engine::MemoryKind;
using engine::Reach;
using Cause = engine::Failure::Cause;

class CudaMemory : public CudaKindsTest {
 protected:
  unsigned flags_of(const CudaSegment& segment) {
    const Current current(primary_context());
    unsigned flags = 0;
    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuMemHostGetFlags, 2030)(&flags, segment.bytes()));
    return flags;
  }

  static PointerType type_of(engine::Address address) {
    return cuda::look_up(cuda::Context(driver(), 0), address).type;
  }

  /// Access, atomic, concurrent and concurrent atomic, as the letters A, T, C and X.
  static std::string letters(const cuda::Driver& changed, Reach reach) {
    const engine::Capabilities has = cuda::Context(changed, 0).capabilities(reach);
    return std::string(has.access ? "A" : "") + (has.atomic ? "T" : "") +
           (has.concurrent ? "C" : "") + (has.concurrent_atomic ? "X" : "");
  }
};

TEST_F(CudaMemory, EachKindIsWhatItSays) {
  const auto type = [&](MemoryKind kind) { return type_of(CudaSegment(*backend, kind).address()); };
  EXPECT_EQ(type(MemoryKind::kDevice), PointerType::kDevice);
  EXPECT_EQ(type(MemoryKind::kHost), PointerType::kPinned);
  EXPECT_EQ(type(MemoryKind::kWriteCombined), PointerType::kPinned);
  EXPECT_EQ(type(MemoryKind::kShared), PointerType::kManaged);
  EXPECT_EQ(type(MemoryKind::kReadOnlyShared), PointerType::kManaged);
}

TEST_F(CudaMemory, PinnedMemoryIsPortableAndMapped) {
  constexpr unsigned kPinned = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
  EXPECT_EQ(flags_of(CudaSegment(*backend, MemoryKind::kHost)), kPinned);
  EXPECT_EQ(flags_of(CudaSegment(*backend, MemoryKind::kWriteCombined)),
            kPinned | CU_MEMHOSTALLOC_WRITECOMBINED);
}

TEST_F(CudaMemory, KernelsKnowPinnedMemoryByTheHostsAddress) {
  const Current current(primary_context());
  for (const MemoryKind kind : {MemoryKind::kHost, MemoryKind::kWriteCombined}) {
    const CudaSegment segment(*backend, kind);
    CUdeviceptr mapped = 0;
    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuMemHostGetDevicePointer, 3020)(&mapped,
                                                                              segment.bytes(), 0));
    EXPECT_EQ(mapped, segment.address());
  }
}

TEST_F(CudaMemory, MoreThanThereIsIsRefusedWithoutTheDriver) {
  cuda::Driver failing = driver();
  failing.mem_host_alloc = [](void**, std::size_t, unsigned) { return CUDA_ERROR_UNKNOWN; };
  failing.mem_alloc_managed = [](CUdeviceptr*, std::size_t, unsigned) {
    return CUDA_ERROR_UNKNOWN;
  };
  const cuda::Context context(failing, 0);
  cuda::Memory pinned(context, MemoryKind::kHost);
  cuda::Memory shared(context, MemoryKind::kShared);

  const std::size_t too_much = engine::round_up(pinned.info().total_bytes + 1, CudaSegment::kSize);
  EXPECT_FALSE(pinned.allocate(too_much));
  EXPECT_FALSE(shared.allocate(too_much + engine::round_up(context.device_bytes(), engine::kGiB)));
  EXPECT_TRUE(fails_with(Cause::kDriver, "cuMemHostAlloc", [&] { pinned.allocate(engine::kMiB); }));
}

TEST_F(CudaMemory, ReadOnlyMemoryIsFreedWhenItsAdviceFails) {
  static engine::Address advised = 0;
  cuda::Driver failing = driver();
  failing.mem_advise = [](CUdeviceptr address, std::size_t, CUmem_advise, CUdevice) {
    advised = address;
    return CUDA_ERROR_INVALID_DEVICE;
  };
  const cuda::Context context(failing, 0);
  cuda::Memory memory(context, MemoryKind::kReadOnlyShared);
  EXPECT_TRUE(
      fails_with(Cause::kDriver, "cuMemAdvise", [&] { memory.allocate(CudaSegment::kSize); }));
  EXPECT_EQ(type_of(advised), PointerType::kOrdinary);
}

TEST_F(CudaMemory, AKindNeedsItsAttribute) {
  const auto offered = [](const cuda::Driver& changed) {
    const cuda::Context context(changed, 0);
    std::vector<bool> kinds;
    kinds.reserve(kCudaKinds.size());
    for (const MemoryKind kind : kCudaKinds) {
      kinds.push_back(cuda::Memory::is_offered(context, kind));
    }
    return kinds;
  };
  EXPECT_EQ(offered(driver_with<CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 0>()),
            (std::vector{true, true, true, false, false}));
  EXPECT_EQ(offered(driver_with<CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0>()),
            (std::vector{true, true, false, true, true}));
}

TEST_F(CudaMemory, CapabilitiesFollowTheAttributes) {
  EXPECT_EQ(letters(driver(), Reach::kDevice), "ATCX");
  EXPECT_EQ(letters(driver(), Reach::kHost), "ATC");
  EXPECT_EQ(letters(driver(), Reach::kOthersShared), "ATCX");

  const cuda::Driver older = driver_with<CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 5>();
  EXPECT_EQ(letters(older, Reach::kHost), "AC");
  EXPECT_EQ(letters(older, Reach::kOwnShared), "ATC");
  EXPECT_EQ(letters(older, Reach::kOthersShared), "AC");

  const cuda::Driver exclusive = driver_with<CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 0>();
  EXPECT_EQ(letters(exclusive, Reach::kOwnShared), "AT");
  EXPECT_EQ(letters(driver_with<CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 0>(), Reach::kOwnShared), "");
  EXPECT_EQ(letters(driver_with<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0>(), Reach::kSystem),
            "");
  EXPECT_EQ(letters(driver_with<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 1>(), Reach::kSystem),
            cuda::Context(driver(), 0).supports(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED)
                ? "ATCX"
                : "AC");
}

class CudaImports : public CudaMemory {
 protected:
  static constexpr std::size_t kSize = 64 * engine::kKiB;

  ~CudaImports() override { munmap(memory, kSize); }

  engine::ImportProvider& imports() { return *backend->imports(); }

  void* const memory =
      mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Extent whole{address_of(memory), kSize};
};

TEST_F(CudaImports, ARangeIsPinnedForEveryContextUntilItIsReleased) {
  const OwnedContext other = create_context();
  const cuda::Context elsewhere(driver(), other.get());
  ASSERT_TRUE(imports().import_range(whole));
  EXPECT_EQ(cuda::look_up(elsewhere, whole.address).type, PointerType::kPinned);
  imports().release_range(whole);
  EXPECT_EQ(type_of(whole.address), PointerType::kOrdinary);
}

TEST_F(CudaImports, NeighboursMayShareAPage) {
  const Extent first{whole.address + 100, 1000};
  const Extent second{first.end(), 1000};
  ASSERT_TRUE(imports().import_range(first));
  ASSERT_TRUE(imports().import_range(second));
  imports().release_range(first);
  EXPECT_EQ(type_of(second.address), PointerType::kPinned);
  imports().release_range(second);
}

TEST_F(CudaImports, TheDriversOwnMemoryIsNotImported) {
  for (const MemoryKind kind : kCudaKinds) {
    EXPECT_FALSE(imports().import_range(CudaSegment(*backend, kind).extent()));
  }
}

TEST_F(CudaImports, TheProgramsRegistrationIsLeftAlone) {
  const Current current(primary_context());
  void* const middle = static_cast<char*>(memory) + kSize / 2;
  check(driver().mem_host_register(middle, kSize / 4, 0));
  EXPECT_FALSE(imports().import_range(whole));
  EXPECT_EQ(type_of(whole.address), PointerType::kOrdinary);
  EXPECT_EQ(driver().mem_host_unregister(middle), CUDA_SUCCESS);
}

TEST_F(CudaImports, ARangeThatTheProgramUnregisteredIsReleasedQuietly) {
  const Current current(primary_context());
  ASSERT_TRUE(imports().import_range(whole));
  check(driver().mem_host_unregister(memory));
  EXPECT_NO_THROW(imports().release_range(whole));
}

TEST_F(CudaImports, ReadOnlyMemoryIsImported) {
  if (!cuda::Context(driver(), 0).supports(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED)) {
    GTEST_SKIP() << "the device cannot register read-only memory";
  }
  *static_cast<char*>(memory) = 42;
  ASSERT_EQ(mprotect(memory, kSize, PROT_READ), 0);
  ASSERT_TRUE(imports().import_range(whole));
  const CudaSegment shared(*backend, MemoryKind::kShared);
  commands().copy(kQueue, shared.address(), whole.address, kSize);
  queues().synchronize(kQueue);
  EXPECT_EQ(*shared.bytes(), 42);
  imports().release_range(whole);
}

TEST_F(CudaImports, AnUnmappedRangeIsRejected) {
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "cannot be imported", [&] {
    imports().import_range({4 * engine::kKiB, 4 * engine::kKiB});
  }));
}

}  // namespace
}  // namespace streampool::test
