#include "src/cuda/cuda_device.hpp"

#include <memory>
#include <optional>

#include "backends/cuda/context.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "src/runtime/pool_manager.hpp"

namespace streampool::c_api {

CudaDevice::CudaDevice(int ordinal)
    : device_(Backend::cuda, ordinal),
      context_(static_cast<CUcontext>(device_.native())),
      default_pool_(device_.default_pool()),
      default_engine_(detail::Access::state(default_pool_)->engine()),
      streams_outlive_pool_(detail::pool_config(state(), MemoryKind::device).streams_outlive_pool),
      streams_(streams(default_pool_)) {}

const CudaDevice& CudaDevice::open(int ordinal) {
  std::unique_ptr<const CudaDevice> made(new CudaDevice(ordinal));
  const CudaDevice* first = nullptr;
  if (!opened.at(static_cast<std::size_t>(ordinal)).compare_exchange_strong(first, made.get())) {
    return *first;
  }
  return *made.release();
}

const CudaDevice* CudaDevice::find(CUcontext context) {
  static const int count = cuda::probe().device_count;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const CudaDevice* const known = find(ordinal);
    if (known != nullptr && known->context_ == context) return known;
  }
  return nullptr;
}

const CudaDevice* CudaDevice::of(CUcontext context) {
  if (const CudaDevice* const known = find(context)) return known;
  const std::optional<int> ordinal = cuda::primary_ordinal(context);
  return ordinal ? &at(*ordinal) : nullptr;
}

void call_driver(const char* name, const std::function<CUresult()>& call) {
  const cuda::Driver& driver = own_driver();
  CUresult result = call();
  CUcontext current = nullptr;
  if (!cuda::is_context_gone(result) || driver.ctx_get_current(&current) != CUDA_SUCCESS) {
    return driver.check(result, name);
  }
  if (const CudaDevice* const device =
          current != nullptr ? CudaDevice::find(current) : &CudaDevice::at(0)) {
    cuda::restart_primary_context(driver, cuda::device_at(driver, device->device().ordinal()));
    driver.check(driver.ctx_push_current(device->context()), "cuCtxPushCurrent");
    result = call();
    driver.ctx_pop_current(&current);
  }
  driver.check(result, name);
}

}  // namespace streampool::c_api
