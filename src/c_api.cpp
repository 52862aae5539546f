#include <array>
#include <atomic>
#include <bit>
#include <memory>

#include "src/config.hpp"
#include "src/device_registry.hpp"
#include "src/errors.hpp"
#include "src/pool_state.hpp"
#include "src/raw_streams.hpp"
#include "streampool/streampool.h"

namespace streampool::detail {
namespace {

constexpr std::size_t kMaxDevices = 1024;

// Entries are never destroyed, like the devices that they point to.
constinit std::array<std::atomic<const RawStreams*>, kMaxDevices> cuda_devices{};

[[gnu::noinline]] const RawStreams& open_cuda_device(int ordinal) {
  DeviceState& device = *open_device(Backend::cuda, ordinal);
  const bool are_promised = pool_config(device, MemoryKind::device).streams_outlive_pool;
  auto opened = std::make_unique<RawStreams>(device.engine(),
                                             device.default_pool(MemoryKind::device), are_promised);
  const RawStreams* first = nullptr;
  if (!cuda_devices.at(static_cast<std::size_t>(ordinal))
           .compare_exchange_strong(first, opened.get())) {
    return *first;
  }
  return *opened.release();
}

const RawStreams& cuda_device(int ordinal) {
  const auto index = static_cast<std::size_t>(ordinal);
  const RawStreams* const known =
      index < kMaxDevices ? cuda_devices[index].load(std::memory_order_acquire) : nullptr;
  return known != nullptr ? *known : open_cuda_device(ordinal);
}

}  // namespace
}  // namespace streampool::detail

using streampool::detail::cuda_device;
using streampool::detail::logging_failure;
using streampool::engine::QueueHandle;

[[gnu::flatten]] void* streampool_cuda_alloc(size_t size, int device, CUstream_st* stream) {
  void* block = nullptr;
  if (size == 0) return block;
  logging_failure("streampool_cuda_alloc", [&] {
    block = cuda_device(device).allocate(size, std::bit_cast<QueueHandle>(stream));
  });
  return block;
}

[[gnu::flatten]] void streampool_cuda_free(void* ptr, size_t /*size*/, int device,
                                           CUstream_st* stream) {
  if (ptr == nullptr) return;
  logging_failure("streampool_cuda_free",
                  [&] { cuda_device(device).deallocate(ptr, std::bit_cast<QueueHandle>(stream)); });
}
