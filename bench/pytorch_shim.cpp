// Not built by Bazel: build_pytorch_shim.sh compiles it against the PyTorch that is installed.
#include "pytorch_shim.hpp"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/Exception.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

// libtorch_cuda calls this as it loads, and the shim does without that library. Left unset, the
// allocator aborts on a thread that has not used CUDA yet.
namespace c10::cuda::_internal {
C10_CUDA_API void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

c10::DeviceIndex device_index = 0;

template <typename Call>
bool succeeds(Call call) noexcept {
  try {
    call();
    return true;
  } catch (const c10::Error& error) {
    std::fprintf(stderr, "PyTorch: %s\n", error.what_without_backtrace());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "PyTorch: %s\n", error.what());
  }
  return false;
}

// Figures taken after a failed free would mean nothing.
template <typename Call>
void must_succeed(Call call) noexcept {
  if (!succeeds(call)) {
    std::abort();
  }
}

}  // namespace

bool pytorch_shim_start(int device) noexcept {
  return succeeds([device] {
    device_index = static_cast<c10::DeviceIndex>(device);
    c10::cuda::_internal::setHasPrimaryContext(
        [](c10::DeviceIndex index) { return index == device_index; });
    caching::init(c10::cuda::device_count_ensure_non_zero());
    c10::cuda::set_device(device_index);
    c10::cuda::device_synchronize();
  });
}

void* pytorch_shim_alloc(std::size_t size, CUstream_st* stream) noexcept {
  void* block = nullptr;
  succeeds([&] { block = caching::raw_alloc_with_stream(size, stream); });
  return block;
}

void pytorch_shim_free(void* block) noexcept {
  must_succeed([block] { caching::raw_delete(block); });
}

void pytorch_shim_free_after(void* block, CUstream_st* stream) noexcept {
  must_succeed([block, stream] {
    // recordStream ignores a pointer whose deleter is not the allocator's own.
    const c10::DataPtr owner(block, block, caching::get()->raw_deleter(),
                             c10::Device(c10::DeviceType::CUDA, device_index));
    caching::recordStream(owner, c10::cuda::getStreamFromExternal(stream, device_index));
  });
}

void pytorch_shim_empty_cache() noexcept {
  must_succeed([] { caching::emptyCache(); });
}
