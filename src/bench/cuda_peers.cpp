// The allocators that streampool is compared with on CUDA.
#include <limits>

#include "src/bench/cuda_calls.hpp"
#include "src/bench/peer_support.hpp"
#include "src/bench/shim.hpp"
#include "src/bench/workloads.hpp"
#include "streampool/streampool.h"

#define SHIM_FUNCTION(shim, name) (shim).find<decltype(name)>(#name)

namespace streampool::bench {
namespace {

CUdevice native_device(const Device& device) {
  CUdevice handle = 0;
  check(cuda::Driver::get().device_get(&handle, device.ordinal()), "cuDeviceGet");
  return handle;
}

std::vector<CUstream> native_streams(Queues queues) {
  std::vector<CUstream> streams;
  for (const Queue& queue : queues) streams.push_back(static_cast<CUstream>(queue.native()));
  return streams;
}

/// streampool's two C functions, on raw streams.
class CFunctions {
 public:
  CFunctions(const Device& device, Queues queues)
      : default_pool_(device.default_pool()),
        ordinal_(device.ordinal()),
        streams_(native_streams(queues)) {}
  CFunctions(const CFunctions&) = delete;
  CFunctions& operator=(const CFunctions&) = delete;
  ~CFunctions() { default_pool_.trim(); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    return require_block(streampool_cuda_alloc(bytes, ordinal_, streams_[queue]), bytes);
  }
  void deallocate(void* block, std::size_t bytes, std::size_t queue,
                  bool /*crosses_queues*/) const {
    streampool_cuda_free(block, bytes, ordinal_, streams_[queue]);
  }

 private:
  Pool default_pool_;
  int ordinal_;
  std::vector<CUstream> streams_;
};

/// The driver's own pool, told to keep all its memory: by default, each synchronize empties it.
class DriverPoolPeer {
 public:
  static bool is_supported(const Device& device) {
    int supported = 0;
    check(cuda::Driver::get().device_get_attribute(
              &supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, native_device(device)),
          "cuDeviceGetAttribute");
    return supported != 0;
  }

  DriverPoolPeer(const Device& device, Queues queues)
      : alloc_async_(DRIVER_FUNCTION(cuMemAllocAsync, 11020)),
        free_async_(DRIVER_FUNCTION(cuMemFreeAsync, 11020)),
        trim_to_(DRIVER_FUNCTION(cuMemPoolTrimTo, 11020)),
        streams_(native_streams(queues)) {
    const auto get_default_pool = DRIVER_FUNCTION(cuDeviceGetDefaultMemPool, 11020);
    const auto set_attribute = DRIVER_FUNCTION(cuMemPoolSetAttribute, 11020);
    check(get_default_pool(&pool_, native_device(device)), "cuDeviceGetDefaultMemPool");
    cuuint64_t threshold = std::numeric_limits<cuuint64_t>::max();
    check(set_attribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold),
          "cuMemPoolSetAttribute");
  }
  DriverPoolPeer(const DriverPoolPeer&) = delete;
  DriverPoolPeer& operator=(const DriverPoolPeer&) = delete;
  ~DriverPoolPeer() { trim_to_(pool_, 0); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    CUdeviceptr address = 0;
    if (bytes != 0) check(alloc_async_(&address, bytes, streams_[queue]), "cuMemAllocAsync");
    return reinterpret_cast<void*>(address);
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t queue,
                  bool /*crosses_queues*/) const {
    if (block == nullptr) return;
    check(free_async_(reinterpret_cast<CUdeviceptr>(block), streams_[queue]), "cuMemFreeAsync");
  }

 private:
  decltype(cuMemAllocAsync)* alloc_async_;
  decltype(cuMemFreeAsync)* free_async_;
  decltype(cuMemPoolTrimTo)* trim_to_;
  CUmemoryPool pool_ = nullptr;
  std::vector<CUstream> streams_;
};

/// The allocator of a library with the functions of shim.hpp.
class ShimPeer {
 public:
  static void start(const SharedLibrary& shim, const Device& device) {
    if (!SHIM_FUNCTION(shim, shim_start)(device.ordinal())) {
      throw Error(ErrorCode::unavailable, "the peer cannot use the device");
    }
  }

  ShimPeer(const SharedLibrary& shim, Queues queues)
      : allocate_(SHIM_FUNCTION(shim, shim_allocate)),
        deallocate_(SHIM_FUNCTION(shim, shim_deallocate)),
        close_(SHIM_FUNCTION(shim, shim_close)),
        streams_(native_streams(queues)) {
    if (!SHIM_FUNCTION(shim, shim_open)()) {
      throw Error(ErrorCode::unavailable, "the peer cannot make its allocator");
    }
  }
  ShimPeer(const ShimPeer&) = delete;
  ShimPeer& operator=(const ShimPeer&) = delete;
  ~ShimPeer() { close_(); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    return require_block(allocate_(bytes, streams_[queue]), bytes);
  }
  void deallocate(void* block, std::size_t bytes, std::size_t queue, bool crosses_queues) const {
    deallocate_(block, bytes, streams_[queue], crosses_queues);
  }

 private:
  decltype(shim_allocate)* allocate_;
  decltype(shim_deallocate)* deallocate_;
  decltype(shim_close)* close_;
  std::vector<CUstream> streams_;
};

/// What no pair on a raw stream can do without. Each call has to ask whether the stream is
/// capturing, and which stream the handle stands for now. The free has to leave an event.
void run_raw_driver_calls(State& state, Testbed& testbed) {
  const cuda::Driver& driver = cuda::Driver::get();
  auto* const stream = static_cast<CUstream>(testbed.queues(1).front().native());
  CUevent event = nullptr;
  check(driver.event_create(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  const engine::ScopeGuard creating([&] { driver.event_destroy(event); });
  const auto identify = [&] {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    unsigned long long id = 0;
    check(driver.stream_is_capturing(stream, &status), "cuStreamIsCapturing");
    check(driver.stream_get_id(stream, &id), "cuStreamGetId");
  };
  for ([[maybe_unused]] auto iteration : state) {
    identify();
    identify();
    check(driver.event_record(event, stream), "cuEventRecord");
  }
  state.SetItemsProcessed(state.iterations());
}

}  // namespace

void add_cuda_peers(const Suite& suite, Testbed& testbed) {
  const Device& device = suite.device;
  add_allocator("streampool_c", suite, testbed,
                [device](Queues queues) { return CFunctions(device, queues); });

  testbed.add_benchmark("api/raw_driver_calls",
                        [&testbed](State& state) { run_raw_driver_calls(state, testbed); });

  if (DriverPoolPeer::is_supported(device)) {
    add_allocator("cuMemAllocAsync", suite, testbed,
                  [device](Queues queues) { return DriverPoolPeer(device, queues); });
  } else {
    leave_out("cuMemAllocAsync", "the device has no memory pools");
  }

  if (suite.peer_shim) {
    // Given a bare file name, dlopen would search the system's folders instead.
    const SharedLibrary shim(std::filesystem::absolute(*suite.peer_shim));
    ShimPeer::start(shim, device);
    add_allocator("peer", suite, testbed, [shim](Queues queues) { return ShimPeer(shim, queues); });
  }
}

}  // namespace streampool::bench
