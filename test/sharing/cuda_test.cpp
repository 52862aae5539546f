// What only CUDA has: legacy IPC, registration, graph captures and hidden devices.
#include <gmock/gmock.h>

#include <bit>
#include <chrono>
#include <cstring>
#include <thread>

#include "backends/cuda/driver.hpp"
#include "streampool/streampool.h"
#include "test/sharing/fixture.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

#define CALL(name, version, ...) \
  cuda::Driver::get().check(     \
      cuda::Driver::get().require<PFN_##name##_v##version>(#name, version)(__VA_ARGS__), #name)

namespace streampool::test {
namespace {

using std::to_string;

class CudaSharing : public SharingFixture {
 protected:
  void SetUp() override {
    SharingFixture::SetUp();
    if (!IsSkipped()) CALL(cuCtxSetCurrent, 4000, static_cast<CUcontext>(device().native()));
  }

  static bool is_mapped(const void* pointer) {
    const auto get_range =
        STREAMPOOL_CUDA_FUNCTION(cuda::Driver::get(), cuMemGetAddressRange, 3020);
    CUdeviceptr base = 0;
    std::size_t size = 0;
    return get_range(&base, &size, std::bit_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS;
  }

  static CUmemGenericAllocationHandle handle_at(std::byte* pointer) {
    CUmemGenericAllocationHandle handle = 0;
    CALL(cuMemRetainAllocationHandle, 11000, &handle, pointer);
    CALL(cuMemRelease, 10020, handle);
    return handle;
  }

  /// Throws if `action` voids the capture.
  static void capture(const Queue& queue, const std::function<void()>& action) {
    const Capture announced(queue.device());
    auto* const stream = static_cast<CUstream>(queue.native());
    CALL(cuStreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    EXPECT_NO_THROW(action());
    CUgraph graph = nullptr;
    CALL(cuStreamEndCapture, 10000, stream, &graph);
    CALL(cuGraphDestroy, 10000, graph);
  }
};
INSTANTIATE_TEST_SUITE_P(Backends, CudaSharing, testing::Values(Backend::cuda), OnBackend::name);

TEST_P(CudaSharing, ALegacyHandleOpensInAnotherProcessAtItsOffset) {
  const Queue queue(device());
  Peer peer;
  for (const char* const mode : {"mapping=off,slab_size=32M", "pooling=off"}) {
    const Pool pool(device(), mode);
    allocate(pool, 3 * kMebibyte);
    std::byte* const last_word = allocate(pool, 4 * kMebibyte) + 4 * kMebibyte - 8;
    write_word(queue, last_word, 0, 77);
    const LegacyIpcHandle handle = legacy_ipc_handle(last_word);
    EXPECT_EQ(handle.offset, (mode[0] == 'm' ? 7 : 4) * kMebibyte - 8);
    const std::string bytes(reinterpret_cast<const char*>(handle.bytes.data()), 64);
    EXPECT_EQ(peer.ask("legacy", to_hex(bytes), handle.offset), "77");

    streampool_legacy_ipc_handle_t in_c{.struct_size = sizeof(in_c)};
    EXPECT_EQ(streampool_legacy_ipc_handle(last_word, &in_c), STREAMPOOL_SUCCESS);
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(in_c.bytes), 64), bytes);
    EXPECT_EQ(in_c.offset, handle.offset);
  }
}

TEST_P(CudaSharing, MappedMemoryHasNoLegacyHandle) {
  for (const char* const mode : {"mapping=on", "mapping=single"}) {
    const void* const block = allocate(Pool(device(), mode), 100);
    EXPECT_TRUE(is_refused(ErrorCode::unsupported, "mapping=off",
                           [&] { return legacy_ipc_handle(block); }));
  }
}

TEST_P(CudaSharing, SingleHandleMemoryIsFitForRegistration) {
  constexpr std::size_t kSize = 100 * kMebibyte;
  const Queue queue(device());
  const Pool pool(device(), "mapping=single");
  std::byte* const block = allocate(pool, kSize);
  const CUmemGenericAllocationHandle handle = handle_at(block);
  EXPECT_EQ(handle_at(block + kSize - 1), handle);

  CUmemAllocationProp properties{};
  CALL(cuMemGetAllocationPropertiesFromHandle, 10020, &properties, handle);
  EXPECT_NE(properties.requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  int has_rdma = 0;
  CALL(cuDeviceGetAttribute, 2000, &has_rdma,
       CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0);
  EXPECT_EQ(properties.allocFlags.gpuDirectRDMACapable, has_rdma);
  RecordProperty("rdma", has_rdma);
  RecordProperty("handle_types", properties.requestedHandleTypes);
  std::size_t granule = 0;
  CALL(cuMemGetAllocationGranularity, 10020, &granule, &properties,
       CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(block) % granule, 0U);
  EXPECT_EQ(pool.stats().reserved_bytes, kSize);

  Peer peer;
  write_word(queue, block, kSize - 8, 99);
  ASSERT_EQ(peer.ask("import", hex_export(block)), to_string(kSize));
  EXPECT_EQ(peer.ask("read", kSize - 8), "99");

  // Two holes that mapping=on would stitch, and no room to grow.
  const std::array holes{allocate(pool, kSize), allocate(pool, kSize)};
  pool.set_limit(3 * kSize);
  for (std::byte* const hole : holes) pool.deallocate_sync(hole);
  std::byte* const large = allocate(pool, 2 * kSize);
  EXPECT_EQ(handle_at(large), handle_at(large + 2 * kSize - 1));
  EXPECT_EQ(pool.stats().stitches, 0U);
  EXPECT_EQ(handle_at(block), handle);
  EXPECT_EQ(read_word(queue, block, kSize - 8), 99U);
}

TEST_P(CudaSharing, AnUnpooledSingleHandleBlockIsChargedWholePagesAndGoesBackAtOnce) {
  const Queue busy(device());
  const Pool pool(device(), "mapping=single,pooling=off");
  void* const block = pool.allocate_sync(100, 2 * kMebibyte);
  EXPECT_EQ(pool.stats().reserved_bytes, 2 * kMebibyte);
  const Stall stall(busy);
  pool.deallocate_sync(block);
  EXPECT_FALSE(is_mapped(block));
  EXPECT_FALSE(stall.is_over());
}

TEST_P(CudaSharing, NothingVoidsAnotherStreamsCapture) {
  const Queue captured(device());
  const Queue user(device());
  Peer peer;
  for (const char* const mode : {"mapping=on", "mapping=off"}) {
    const void* const block = allocate(Pool(device(), mode), 100);
    const std::string theirs =
        from_hex(peer.ask("export", static_cast<int>(Backend::cuda), mode, 1));
    capture(captured, [&] {
      EXPECT_EQ(peer.ask("import", hex_export(block)), "100");
      ImportedBlock import(theirs);
      import.record_use(user);
      import.record_use(Queue::wrap(device(), CU_STREAM_PER_THREAD));
    });
  }
}

TEST_P(CudaSharing, ClosingUnderACapturingQueueKeepsTheCaptureAndItsEarlierWork) {
  const Pool pool(device(), "mapping=on");
  for (const bool drops_the_queue : {false, true}) {
    std::byte* const block = allocate(pool, 4 * kMebibyte);
    std::optional<Queue> queue(std::in_place, device());
    ImportedBlock import(export_block(block));
    const void* const start = import.data();
    import.record_use(*queue);
    Stall stall(*queue);
    queue->memset(import.data(), 1, 8);
    capture(*queue, [&] { import.reset(); });
    EXPECT_TRUE(is_mapped(start));

    stall.end();
    if (drops_the_queue) queue.reset();
    CALL(cuCtxSynchronize, 2000);
    EXPECT_EQ(read_word(Queue(device()), block, 0), 0x0101010101010101U);
    ImportedBlock(export_block(allocate(pool, 100))).reset();
    EXPECT_FALSE(is_mapped(start));
  }
}

TEST_P(CudaSharing, ClosingWaitsForEveryThreadsDefaultStream) {
  const Queue queue = Queue::wrap(device(), CU_STREAM_PER_THREAD);
  ImportedBlock import(export_block(allocate(Pool(device()), 100)));
  import.record_use(queue);
  Stall stall(queue);
  std::jthread closer([&] {
    import.reset();
    EXPECT_TRUE(stall.is_over());
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  stall.end();
}

TEST_P(CudaSharing, AGraphsBlockIsSharedByItself) {
  const Queue queue(device());
  const GraphMemory memory((Pool(device())));
  const std::array blocks{memory.allocate(1000, queue), memory.allocate(1000, queue)};
  write_word(queue, blocks[1], 0, 3);
  const std::string exported = export_block(blocks[1]);
  const ImportedBlock import(exported);
  EXPECT_EQ(import.size(), 1000U);
  EXPECT_EQ(read_word(queue, import.data(), 0), 3U);
  for (void* const block : blocks) deallocate(block, queue);
  EXPECT_TRUE(
      is_refused(ErrorCode::invalid_pointer, "freed", [&] { return ImportedBlock(exported); }));
}

TEST_P(CudaSharing, TheDeviceIsFoundWhateverItsOrdinal) {
  if (backend_info(Backend::cuda).device_count < 2) GTEST_SKIP() << "it takes two devices";
  const void* const block = allocate(Pool(device()), 100);
  Peer peer({"CUDA_VISIBLE_DEVICES=1,0"});
  ASSERT_EQ(peer.ask("import", hex_export(block)), "100");
  EXPECT_EQ(peer.ask("ordinal"), "1");
}

}  // namespace
}  // namespace streampool::test
