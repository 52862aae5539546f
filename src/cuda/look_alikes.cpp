// cudaMallocAsync and its kin. What no pool here can serve goes to the driver's own calls.
#include <bit>
#include <cstdint>
#include <optional>

#include "backends/cuda/context.hpp"
#include "pool/graph/table.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/c_api/handles.hpp"
#include "src/cuda/cuda_device.hpp"
#include "src/cuda/promises.hpp"
#include "src/cuda/stream.hpp"
#include "src/runtime/pool_manager.hpp"

namespace streampool::c_api {
namespace {

using detail::Access;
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

/// `call` is given a Stream.
template <typename Call>
int on_stream(CUstream handle, Call call, const char* function = __builtin_FUNCTION()) noexcept {
  // The stream comes first: CUDA reports a missing driver before all else.
  return as_cuda([&] { Stream::with(handle, call); }, function);
}

CUstream for_driver(const Stream& stream) { return cuda::to_stream(to_handle(stream.handle)); }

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
void free_across_contexts(void* block, const Pool& pool, const Stream& stream) {
  const Device owner = pool.device();
  if (owner.backend() != Backend::cuda) detail::reject_argument("the block is not CUDA's memory");
  const Device other = Device::wrap(Backend::cuda, stream.context);
  detail::DeviceState& others = *Access::state(other);
  if (!others.queues().identify(to_handle(stream.handle))) {
    if (&others.family() != &Access::state(owner)->family()) {
      detail::reject_unsupported(
          "in a capture, a block goes from one context to another only if both are primary");
    }
    return Access::state(pool)->engine().deallocate(
        std::bit_cast<engine::Address>(block),
        {to_handle(stream.handle), others.engine().timelines().whole_device()});
  }
  const Event last_use = Queue::wrap(other, stream.handle).record();
  const Queue queue(owner);
  queue.wait(Event::wrap(owner, last_use.native()));
  pool.deallocate(block, queue);
}

/// Each launch of a graph allocates its blocks anew, and the program may free them after each. Here
/// only the first free finds a live block. `stream` is null for a free on the host.
bool free_after_further_launch(detail::RegionOwner& region, void* block, const Stream* stream) {
  const auto address = std::bit_cast<engine::Address>(block);
  auto* const pool = dynamic_cast<detail::ManagedPool*>(&region);
  if (pool == nullptr || address % engine::kTextureAlignment != 0 ||
      !pool->graphs().holds(address)) {
    return false;
  }
  if (stream == nullptr) return true;
  if (stream->device == nullptr) return false;
  detail::DeviceState& device = stream->device->state();
  if (&device.family() != &pool->home().family()) return false;
  const engine::TimelineTable::Pin timeline =
      device.engine().timelines().find_raw(to_handle(stream->handle));
  return timeline != nullptr && pool->graphs().deallocate_again(address, *timeline);
}

/// For a pointer that is no live block. False if it is none of the library's. The driver must see
/// no other: it could take one for the start of its own allocation, and free a whole segment.
bool free_dead(void* pointer, const Stream* stream) {
  const auto region = PoolManager::instance().owner_of(std::bit_cast<engine::Address>(pointer));
  if (region == nullptr) return false;
  if (free_after_further_launch(*region, pointer, stream)) return true;
  detail::throw_error(ErrorCode::invalid_pointer,
                      "pointer {} is in no pool's live block: it may be a double free", pointer);
}

std::optional<Pool> pool_of(void* pointer) {
  const std::optional<PointerInfo> info = pointer_info(pointer);
  return info ? info->pool : std::nullopt;
}

// The stream comes by value, so that the warm path beside this need not keep it in memory.
[[gnu::noinline]] void free_any(void* block, Stream stream) {
  if (is_cuda_inherited()) return;
  const std::optional<Pool> pool = pool_of(block);
  if (!pool) {
    if (!free_dead(block, &stream)) free_in_driver(block, for_driver(stream));
  } else if (stream.device != nullptr &&
             Access::state(*pool)->engine().serves(stream.device->state())) {
    stream.device->streams(*pool).deallocate(block, stream.native());
  } else {
    free_across_contexts(block, *pool, stream);
  }
}

/// Calls `visit` with each device that the look-alikes may have used.
template <typename Visit>
void for_each_open_device(Visit visit) {
  const int count = cuda::count_devices(own_driver());
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (const CudaDevice* const device = CudaDevice::find(ordinal)) visit(*device);
  }
}

/// A quick look, which may miss.
bool is_in_default_pool(void* pointer, const CudaDevice& device) {
  const auto address = std::bit_cast<engine::Address>(pointer);
  const engine::Block* const block = engine::BlockMap::find(address);
  return block != nullptr && block->address == address && block->is_live &&
         block->owner == &device.default_engine() && !PoolManager::instance().has_external_pools();
}

}  // namespace
}  // namespace streampool::c_api

using streampool::c_api::allocate_in_driver;
using streampool::c_api::as_cuda;
using streampool::c_api::CudaDevice;
using streampool::c_api::for_driver;
using streampool::c_api::for_each_open_device;
using streampool::c_api::is_cuda_inherited;
using streampool::c_api::kOwnPoolBit;
using streampool::c_api::on_stream;
using streampool::c_api::Promises;
using streampool::c_api::Stream;

[[gnu::flatten]] int streampool_cuda_malloc_async(void** ptr, size_t size, CUstream_st* stream) {
  return on_stream(stream, [ptr, size](const Stream& found) {
    void*& block = result(ptr);
    block = found.device != nullptr && found.device->driver_mem_pool().is_current()
                ? found.allocate(size)
                : allocate_in_driver(size, for_driver(found));
  });
}

int streampool_cuda_malloc_from_pool_async(void** ptr, size_t size, CUmemPoolHandle_st* mem_pool,
                                           CUstream_st* stream) {
  return on_stream(stream, [&](const Stream& found) {
    void*& block = result(ptr);
    const auto bits = std::bit_cast<std::uintptr_t>(required(mem_pool, "the pool"));
    if ((bits & kOwnPoolBit) != 0) {
      block = found.allocate(size, use(std::bit_cast<streampool_pool_t*>(bits - kOwnPoolBit)));
    } else if (found.device != nullptr && mem_pool == found.device->driver_mem_pool().handle()) {
      block = found.allocate(size);
    } else {
      block = allocate_in_driver(size, mem_pool, stream);
    }
  });
}

[[gnu::flatten]] int streampool_cuda_free_async(void* ptr, CUstream_st* stream) {
  return on_stream(stream, [ptr](const Stream& found) {
    if (ptr == nullptr) return;
    if (found.device != nullptr && streampool::c_api::is_in_default_pool(ptr, *found.device)) {
      return found.deallocate(ptr);
    }
    streampool::c_api::free_any(ptr, found);
  });
}

int streampool_cuda_free_sync(void* ptr) {
  return as_cuda([&] {
    if (ptr == nullptr || is_cuda_inherited()) return;
    if (const auto pool = streampool::c_api::pool_of(ptr)) return pool->deallocate_sync(ptr);
    if (streampool::c_api::free_dead(ptr, nullptr)) return;
    streampool::c_api::call_driver("cuMemFree", [&] {
      return streampool::cuda::Driver::get().mem_free(std::bit_cast<CUdeviceptr>(ptr));
    });
  });
}

int streampool_cuda_mem_pools_changed() {
  return as_cuda([] {
    for_each_open_device(
        [](const CudaDevice& device) { device.driver_mem_pool().read_settings(); });
  });
}

int streampool_cuda_mem_pool_trim_to(CUmemPoolHandle_st* mem_pool, size_t reserved_bytes) {
  return as_cuda([&] {
    required(mem_pool, "the pool");
    for_each_open_device([&](const CudaDevice& device) {
      if (device.driver_mem_pool().handle() != mem_pool) return;
      device.default_pool().trim_to(reserved_bytes);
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
  return on_stream(
      stream, [](const Stream& found) { Promises::add(found.primary_device(), found.handle); });
}

int streampool_cuda_stream_withdraw(CUstream_st* stream) {
  if (is_cuda_inherited()) return CUDA_SUCCESS;
  return on_stream(stream, [](const Stream& found) {
    Promises::withdraw(Promises::key_of(found.handle, found.context));
  });
}
