// PyTorch's caching allocator, in the mode that PYTORCH_CUDA_ALLOC_CONF selects. Not built by
// Bazel: build_pytorch_shim.sh compiles it against the PyTorch that is installed.
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

#include "src/bench/shim.hpp"

// libtorch_cuda calls this as it loads, and the shim does without that library. Left unset, the
// allocator aborts on a thread that has not used CUDA yet.
namespace c10::cuda::_internal {
C10_CUDA_API void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}

namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
using streampool::bench::must_succeed;
using streampool::bench::succeeds;

c10::DeviceIndex device_index = 0;

}  // namespace

bool shim_start(int device) noexcept {
  return succeeds([device] {
    device_index = static_cast<c10::DeviceIndex>(device);
    c10::cuda::_internal::setHasPrimaryContext(
        [](c10::DeviceIndex index) { return index == device_index; });
    caching::init(c10::cuda::device_count_ensure_non_zero());
    c10::cuda::set_device(device_index);
    c10::cuda::device_synchronize();
  });
}

// The process has only one.
bool shim_open() noexcept { return true; }

void shim_close() noexcept {
  must_succeed([] { caching::emptyCache(); });
}

void* shim_allocate(std::size_t size, CUstream_st* stream) noexcept {
  void* block = nullptr;
  succeeds([&] { block = caching::raw_alloc_with_stream(size, stream); });
  return block;
}

void shim_deallocate(void* block, std::size_t /*size*/, CUstream_st* stream,
                     bool crosses_streams) noexcept {
  must_succeed([&] {
    if (!crosses_streams) return caching::raw_delete(block);
    // recordStream ignores a pointer whose deleter is not the allocator's own.
    const c10::DataPtr owner(block, block, caching::get()->raw_deleter(),
                             c10::Device(c10::DeviceType::CUDA, device_index));
    caching::recordStream(owner, c10::cuda::getStreamFromExternal(stream, device_index));
  });
}
