#include "src/c_api/cuda_devices.hpp"

#include <memory>
#include <optional>

#include "backends/cuda/cuda_backend.hpp"
#include "src/access.hpp"
#include "src/config.hpp"
#include "src/pool_state.hpp"

namespace streampool::c_api {

using detail::Access;

CudaDevice::CudaDevice(int ordinal)
    : device_(Backend::cuda, ordinal),
      context_(static_cast<CUcontext>(device_.native())),
      default_pool_(device_.default_pool()),
      default_engine_(Access::state(default_pool_)->engine()),
      streams_outlive_pool_(
          detail::pool_config(*Access::state(device_), MemoryKind::device).streams_outlive_pool),
      streams_(streams(default_pool_)) {}

const CudaDevice& CudaDevice::open(int ordinal) {
  std::unique_ptr<const CudaDevice> made(new CudaDevice(ordinal));
  const CudaDevice* first = nullptr;
  if (!opened.at(static_cast<std::size_t>(ordinal)).compare_exchange_strong(first, made.get())) {
    return *first;
  }
  return *made.release();
}

const CudaDevice* CudaDevice::of(CUcontext context) {
  static const int count = cuda::probe().device_count;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const CudaDevice* const known =
        opened.at(static_cast<std::size_t>(ordinal)).load(std::memory_order_acquire);
    if (known != nullptr && known->context_ == context) return known;
  }
  const std::optional<int> ordinal = cuda::primary_ordinal(context);
  return ordinal ? &at(*ordinal) : nullptr;
}

detail::RawStreams CudaDevice::streams(const Pool& pool) const {
  detail::DeviceState& device = *Access::state(device_);
  detail::ManagedPool& engine = Access::state(pool)->engine();
  engine.check_serves(device);
  return {device.engine(), engine, streams_outlive_pool_};
}

CUmemoryPool CudaDevice::drivers_pool() const {
  CUmemoryPool pool = drivers_pool_.load(std::memory_order_relaxed);
  if (pool != nullptr) return pool;

  const cuda::Driver& driver = own_driver();
  const auto get_pool = STREAMPOOL_CUDA_FUNCTION(driver, cuDeviceGetDefaultMemPool, 11020);
  CUdevice device = 0;
  driver.check(driver.device_get(&device, device_.ordinal()), "cuDeviceGet");
  // The driver may make the pool now, which a capture in another mode would forbid.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  call_driver("cuDeviceGetDefaultMemPool", [&] {
    const CUresult relaxed = driver.exchange_capture_mode(&mode);
    if (relaxed != CUDA_SUCCESS) return relaxed;
    const CUresult result = get_pool(&pool, device);
    driver.exchange_capture_mode(&mode);
    return result;
  });
  drivers_pool_.store(pool, std::memory_order_relaxed);
  return pool;
}

}  // namespace streampool::c_api
