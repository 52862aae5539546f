// The two calls of PyTorch's pluggable shape, whose callers look at no status.
#include <exception>
#include <type_traits>

#include "pool/base/log.hpp"
#include "src/c_api/calls.hpp"
#include "src/cuda/cuda_device.hpp"
#include "src/cuda/promises.hpp"
#include "src/cuda/stream.hpp"
#include "streampool/cuda_streams.h"

using streampool::c_api::CudaDevice;
using streampool::c_api::Promises;
using streampool::c_api::Stream;

namespace {

Stream look_up(const CudaDevice& device, CUstream stream) {
  return {stream, device.context(), &device, Promises::queue_of(stream, device.context())};
}

/// Out of line, so that the usual way needs few registers.
template <typename Call>
[[gnu::noinline, gnu::flatten]] auto on_any_stream(int ordinal, CUstream stream, Call call) {
  const CudaDevice& device = CudaDevice::at(ordinal);
  return call(look_up(device, streampool::c_api::effective_stream(stream, device.context())));
}

/// `call` is given a Stream. After a failure the result is null, if there is one.
template <typename Call>
auto on_stream(int ordinal, CUstream stream, Call call,
               const char* function = __builtin_FUNCTION()) noexcept {
  using Result = std::invoke_result_t<Call, Stream>;
  try {
    const CudaDevice* const device = CudaDevice::find(ordinal);
    if (device == nullptr || streampool::cuda::is_legacy(stream)) [[unlikely]] {
      return on_any_stream(ordinal, stream, call);
    }
    return call(look_up(*device, stream));
  } catch (const std::exception& failure) {
    streampool::engine::log_failure(function, failure);
    streampool::c_api::report_exception(function);
  } catch (...) {
    streampool::c_api::report_exception(function);
  }
  return Result();
}

}  // namespace

[[gnu::flatten]] void* streampool_cuda_alloc(size_t size, int device, CUstream_st* stream) {
  if (size == 0) return nullptr;
  return on_stream(device, stream, [size](const Stream& found) { return found.allocate(size); });
}

[[gnu::flatten]] void streampool_cuda_free(void* ptr, size_t /*size*/, int device,
                                           CUstream_st* stream) {
  if (ptr == nullptr) return;
  if (CudaDevice::find(device) == nullptr && streampool::c_api::is_cuda_inherited()) return;
  on_stream(device, stream, [ptr](const Stream& found) { found.deallocate(ptr); });
}
