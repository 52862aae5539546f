// The two calls of PyTorch's pluggable shape, whose callers look at no status.
#include <exception>

#include "pool/log.hpp"
#include "src/c_api/calls.hpp"
#include "src/c_api/cuda_devices.hpp"
#include "src/c_api/promises.hpp"
#include "streampool/cuda_streams.h"

using streampool::c_api::CudaDevice;
using streampool::c_api::Promises;
using streampool::c_api::to_handle;

namespace {

/// `known` is null if the device is not open yet. `call` is given the device, and the stream's
/// Queue if it is promised.
template <typename Call>
void on_stream(const CudaDevice* known, int ordinal, CUstream stream, Call call,
               const char* function = __builtin_FUNCTION()) noexcept {
  try {
    const CudaDevice& device = known != nullptr ? *known : CudaDevice::at(ordinal);
    const Promises::Promise* const promise =
        Promises::find(Promises::key_of(stream, device.context()));
    call(device, promise != nullptr ? &promise->queue : nullptr);
  } catch (const std::exception& failure) {
    streampool::engine::log_failure(function, failure);
    streampool::c_api::report_exception(function);
  } catch (...) {
    streampool::c_api::report_exception(function);
  }
}

}  // namespace

[[gnu::flatten]] void* streampool_cuda_alloc(size_t size, int device, CUstream_st* stream) {
  void* block = nullptr;
  if (size == 0) return block;
  const CudaDevice* const found = CudaDevice::find(device);
  on_stream(found, device, stream, [&](const CudaDevice& known, const streampool::Queue* queue) {
    block = queue != nullptr ? known.default_pool().allocate(size, *queue)
                             : known.streams().allocate(size, to_handle(stream));
  });
  return block;
}

[[gnu::flatten]] void streampool_cuda_free(void* ptr, size_t /*size*/, int device,
                                           CUstream_st* stream) {
  if (ptr == nullptr) return;
  const CudaDevice* const found = CudaDevice::find(device);
  if (found == nullptr && streampool::c_api::is_cuda_inherited()) return;
  on_stream(found, device, stream, [&](const CudaDevice& known, const streampool::Queue* queue) {
    queue != nullptr ? known.default_pool().deallocate(ptr, *queue)
                     : known.streams().deallocate(ptr, to_handle(stream));
  });
}
