#include "src/bench/cuda_peers.hpp"

#include <limits>
#include <string>

#include "backends/cuda/driver.hpp"
#include "streampool/error.hpp"

#define DRIVER_FUNCTION(name, version) STREAMPOOL_CUDA_FUNCTION(cuda::Driver::get(), name, version)

namespace streampool::bench {
namespace {

CUdevice native_device(const Device& device) {
  CUdevice handle = 0;
  check(cuda::Driver::get().device_get(&handle, device.ordinal()), "cuDeviceGet");
  return handle;
}

}  // namespace

void throw_driver_error(CUresult result, const char* call) {
  const std::string message = cuda::Driver::get().describe(result, call);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemory(message);
  }
  throw Error(ErrorCode::driver, message);
}

void make_context_current(const Device& device) {
  const auto set_current = DRIVER_FUNCTION(cuCtxSetCurrent, 4000);
  check(set_current(static_cast<CUcontext>(device.native())), "cuCtxSetCurrent");
}

std::vector<CUstream> native_streams(std::span<const Queue> queues) {
  std::vector<CUstream> streams;
  for (const Queue& queue : queues) {
    streams.push_back(static_cast<CUstream>(queue.native()));
  }
  return streams;
}

bool DriverPoolPeer::is_supported(const Device& device) {
  int supported = 0;
  check(cuda::Driver::get().device_get_attribute(
            &supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, native_device(device)),
        "cuDeviceGetAttribute");
  return supported != 0;
}

DriverPoolPeer::DriverPoolPeer(const Device& device, std::span<const Queue> queues)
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

DriverPoolPeer::~DriverPoolPeer() { trim_to_(pool_, 0); }

}  // namespace streampool::bench
