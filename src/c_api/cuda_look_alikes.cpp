// cudaMallocAsync and its kin. What no pool here can serve goes to the driver's own calls.
#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <optional>

#include "src/access.hpp"
#include "src/c_api/cuda_devices.hpp"
#include "src/c_api/handles.hpp"
#include "src/c_api/promises.hpp"
#include "src/errors.hpp"
#include "src/pool_manager.hpp"

namespace streampool::c_api {
namespace {

using detail::PoolManager;

/// The one value that the runtime has and the driver lacks. All others are the same in both.
constexpr int kCudaErrorInsufficientDriver = 35;
/// Set in a pool's handle, it makes a CUmemoryPool that none of the driver's can be.
constexpr std::uintptr_t kOwnPoolBit = 1;

int to_cuda_error(streampool_status_t status) {
  const CUresult cause = cuda::Driver::take_last_failure();
  switch (status) {
    case STREAMPOOL_ERROR_INVALID_ARGUMENT:
    case STREAMPOOL_ERROR_INVALID_POINTER:
      return CUDA_ERROR_INVALID_VALUE;
    case STREAMPOOL_ERROR_OUT_OF_MEMORY:
      return CUDA_ERROR_OUT_OF_MEMORY;
    case STREAMPOOL_ERROR_UNSUPPORTED:
      return CUDA_ERROR_NOT_SUPPORTED;
    case STREAMPOOL_ERROR_UNAVAILABLE:
      if (is_cuda_inherited()) return CUDA_ERROR_NOT_INITIALIZED;
      return cause != CUDA_SUCCESS ? cause : kCudaErrorInsufficientDriver;
    case STREAMPOOL_ERROR_DRIVER:
      return cause != CUDA_SUCCESS ? cause : CUDA_ERROR_UNKNOWN;
    default:
      return CUDA_ERROR_UNKNOWN;
  }
}

template <typename Call>
int as_cuda(Call call, const char* function = __builtin_FUNCTION()) noexcept {
  const streampool_status_t status = guarded(call, function);
  return status == STREAMPOOL_SUCCESS ? CUDA_SUCCESS : to_cuda_error(status);
}

/// A caller's stream, for the length of one call.
struct Stream {
  CUstream handle;
  CUcontext context;
  /// Null unless the context is a primary one, and the driver can be asked.
  const CudaDevice* device;
  /// Null unless the stream is promised.
  const Queue* queue;

  static Stream find(CUstream handle) {
    const Promises::Promise* promise = Promises::find(handle);
    if (promise == nullptr) {
      if (is_cuda_inherited()) return {handle};
      CUcontext context = context_of(handle);
      promise = Promises::find(Promises::key_of(handle, context));
      if (promise == nullptr) return {handle, context, CudaDevice::of(context), nullptr};
    }
    return {handle, promise->device.context(), &promise->device, &promise->queue};
  }

  [[nodiscard]] const CudaDevice& primary_device() const {
    detail::Drivers::claim(Backend::cuda);
    if (device == nullptr) {
      throw Error(ErrorCode::unsupported, "the stream is not of a device's primary context");
    }
    return *device;
  }

  /// From the default pool.
  [[nodiscard]] void* allocate(std::size_t size) const {
    return queue != nullptr ? device->default_pool().allocate(size, *queue)
                            : device->streams().allocate(size, to_handle(handle));
  }

  [[nodiscard]] void* allocate(std::size_t size, const Pool& pool) const {
    return queue != nullptr ? pool.allocate(size, *queue)
                            : primary_device().streams(pool).allocate(size, to_handle(handle));
  }
};

[[gnu::noinline]] void* allocate_in_driver(std::size_t size, CUstream stream) {
  static const auto allocate = STREAMPOOL_CUDA_FUNCTION(own_driver(), cuMemAllocAsync, 11020);
  CUdeviceptr address = 0;
  call_driver("cuMemAllocAsync", [&] { return allocate(&address, size, stream); });
  return std::bit_cast<void*>(address);
}

[[gnu::noinline]] void* allocate_in_driver(std::size_t size, CUmemoryPool pool, CUstream stream) {
  static const auto allocate =
      STREAMPOOL_CUDA_FUNCTION(own_driver(), cuMemAllocFromPoolAsync, 11020);
  CUdeviceptr address = 0;
  call_driver("cuMemAllocFromPoolAsync", [&] { return allocate(&address, size, pool, stream); });
  return std::bit_cast<void*>(address);
}

void free_in_driver(void* pointer, CUstream stream) {
  static const auto free = STREAMPOOL_CUDA_FUNCTION(own_driver(), cuMemFreeAsync, 11020);
  call_driver("cuMemFreeAsync", [&] { return free(std::bit_cast<CUdeviceptr>(pointer), stream); });
}

/// CUDA lets any stream free a block. A new queue of the pool's device frees it after that stream.
void free_from_afar(void* block, const Pool& pool, const Stream& stream) {
  const Device owner = pool.device();
  if (owner.backend() != Backend::cuda) detail::reject_argument("the block is not CUDA's memory");
  const Device other = Device::wrap(Backend::cuda, stream.context);
  if (!detail::Access::state(other)->queues().identify(to_handle(stream.handle))) {
    throw Error(ErrorCode::unsupported,
                "a capturing stream cannot free a block of another device or context");
  }
  const Event last_use = Queue::wrap(other, stream.handle).record();
  const Queue queue(owner);
  queue.wait(Event::wrap(owner, last_use.native()));
  pool.deallocate(block, queue);
}

/// Empty for a pointer that is none of the library's. The driver must see no other: it could take
/// one for the start of its own allocation, and free a whole slab.
std::optional<Pool> pool_of(void* pointer) {
  const std::optional<PointerInfo> info = pointer_info(pointer);
  if (info && info->pool) return info->pool;
  if (PoolManager::instance().holder_of(std::bit_cast<engine::Address>(pointer)) != nullptr) {
    throw Error(
        ErrorCode::invalid_pointer,
        fmt::format("pointer {} is in no pool's live block: it may be a double free", pointer));
  }
  return std::nullopt;
}

[[gnu::noinline]] void free_any(void* block, const Stream& stream) {
  if (is_cuda_inherited()) return;
  const std::optional<Pool> found = pool_of(block);
  if (!found) return free_in_driver(block, stream.handle);
  const Pool& pool = *found;
  if (stream.device == nullptr || !detail::Access::state(pool)->engine().serves(
                                      *detail::Access::state(stream.device->device()))) {
    return free_from_afar(block, pool, stream);
  }
  stream.queue != nullptr
      ? pool.deallocate(block, *stream.queue)
      : stream.device->streams(pool).deallocate(block, to_handle(stream.handle));
}

/// A quick look, which may miss.
bool is_in_default_pool(void* pointer, const CudaDevice& device) {
  const auto address = std::bit_cast<engine::Address>(pointer);
  const engine::Block* const block = engine::BlockMap::find(address);
  return block != nullptr && block->address == address && block->is_live &&
         block->owner == &device.default_engine() && !PoolManager::instance().has_loans();
}

}  // namespace
}  // namespace streampool::c_api

using streampool::c_api::allocate_in_driver;
using streampool::c_api::as_cuda;
using streampool::c_api::is_cuda_inherited;
using streampool::c_api::kOwnPoolBit;
using streampool::c_api::Promises;
using streampool::c_api::result;
using streampool::c_api::Stream;
using streampool::c_api::use;

[[gnu::flatten]] int streampool_cuda_malloc_async(void** ptr, size_t size, CUstream_st* stream) {
  return as_cuda([&] {
    const Stream found = Stream::find(stream);  // First: CUDA reports a missing driver before all.
    void*& block = result(ptr);
    block = found.device != nullptr ? found.allocate(size) : allocate_in_driver(size, stream);
  });
}

int streampool_cuda_malloc_from_pool_async(void** ptr, size_t size, CUmemPoolHandle_st* mem_pool,
                                           CUstream_st* stream) {
  return as_cuda([&] {
    const Stream found = Stream::find(stream);
    void*& block = result(ptr);
    const auto bits =
        std::bit_cast<std::uintptr_t>(streampool::c_api::required(mem_pool, "the pool"));
    if ((bits & kOwnPoolBit) != 0) {
      block = found.allocate(size, use(std::bit_cast<streampool_pool_t*>(bits - kOwnPoolBit)));
    } else if (found.device != nullptr && mem_pool == found.device->drivers_pool()) {
      block = found.allocate(size);
    } else {
      block = allocate_in_driver(size, mem_pool, stream);
    }
  });
}

[[gnu::flatten]] int streampool_cuda_free_async(void* ptr, CUstream_st* stream) {
  return as_cuda([&] {
    const Stream found = Stream::find(stream);
    if (ptr == nullptr) return;
    if (found.device == nullptr || !streampool::c_api::is_in_default_pool(ptr, *found.device)) {
      return streampool::c_api::free_any(ptr, found);
    }
    found.queue != nullptr
        ? found.device->default_pool().deallocate(ptr, *found.queue)
        : found.device->streams().deallocate(ptr, streampool::c_api::to_handle(stream));
  });
}

int streampool_cuda_free_sync(void* ptr) {
  return as_cuda([&] {
    if (ptr == nullptr || is_cuda_inherited()) return;
    if (const auto pool = streampool::c_api::pool_of(ptr)) return pool->deallocate_sync(ptr);
    streampool::c_api::call_driver("cuMemFree", [&] {
      return streampool::cuda::Driver::get().mem_free(std::bit_cast<CUdeviceptr>(ptr));
    });
  });
}

int streampool_cuda_mem_pool(CUmemPoolHandle_st** mem_pool, streampool_pool_t* pool) {
  return as_cuda([&] {
    CUmemoryPool& stand_in = result(mem_pool);
    if (use(pool).device().backend() != streampool::Backend::cuda) {
      streampool::detail::reject_argument("the pool is not of a CUDA device");
    }
    stand_in = std::bit_cast<CUmemoryPool>(std::bit_cast<std::uintptr_t>(pool) | kOwnPoolBit);
  });
}

int streampool_cuda_stream_promise(CUstream_st* stream) {
  return as_cuda([&] { Promises::add(Stream::find(stream).primary_device(), stream); });
}

int streampool_cuda_stream_withdraw(CUstream_st* stream) {
  if (is_cuda_inherited()) return CUDA_SUCCESS;
  return as_cuda(
      [&] { Promises::withdraw(Promises::key_of(stream, Stream::find(stream).context)); });
}
