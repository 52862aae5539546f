#include "backends/cuda/pinned_memory.hpp"

#include <bit>

#include "backends/cuda/resident_memory.hpp"
#include "backends/system_memory.hpp"
#include "backends/usable_cpus.hpp"

namespace streampool::cuda {
namespace {

std::size_t free_host_bytes() { return system_memory().free_bytes; }

/// Whether registered memory is to this device what the driver's own pinned memory is.
bool takes_registered_as_pinned(const Driver& driver, CUdevice device) {
  const auto has = [&](CUdevice_attribute feature) {
    int value = 0;
    driver.check(driver.device_get_attribute(&value, feature, device), "cuDeviceGetAttribute");
    return value != 0;
  };
  // For a device that uses the host's page tables, registering locks nothing.
  return has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) &&
         has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) &&
         !has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
}

bool is_lasting_refusal(CUresult result) {
  return result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_NOT_PERMITTED ||
         result == CUDA_ERROR_OPERATING_SYSTEM || result == CUDA_ERROR_INVALID_VALUE;
}

/// The second comes of a range that the program has unmapped and left registered.
bool is_passing_refusal(CUresult result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

}  // namespace

std::optional<Address> PinnedMemory::allocate(std::size_t size) {
  if (size >= kSmallestRegistered && can_register()) {
    const std::optional<Address> segment = map_resident(size, usable_cpus(), free_host_bytes);
    if (!segment || register_segment({*segment, size})) return segment;
  }
  return allocate_from_driver(size);
}

void PinnedMemory::deallocate(Extent memory) {
  void* const segment = std::bit_cast<void*>(memory.address);
  if (!is_registered(memory.address)) {
    driver_.check_unless_shut_down(context_.invoke(driver_.mem_free_host, segment),
                                   "cuMemFreeHost");
    return;
  }
  const CUresult result = context_.invoke(driver_.mem_host_unregister, segment);
  // A reset of the device has unregistered it, and left the pages.
  if (result != CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED) {
    driver_.check_unless_shut_down(result, "cuMemHostUnregister");
  }
  forget(memory);
}

bool PinnedMemory::can_register() const {
  // Only the driver can make write-combined pages.
  if (kind_ == MemoryKind::kWriteCombined || is_registering_refused_) return false;
  // The memory is portable, and one device without the host's addresses changes them for all.
  const int count = count_devices(driver_);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (!takes_registered_as_pinned(driver_, device_at(driver_, ordinal))) return false;
  }
  return true;
}

bool PinnedMemory::register_segment(Extent memory) {
  ScopeGuard mapped([&] { forget(memory); });
  {
    const LockGuard lock(mutex_);
    registered_.insert(memory.address);
  }
  const CUresult result =
      context_.invoke(driver_.mem_host_register, std::bit_cast<void*>(memory.address), memory.size,
                      CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  if (is_lasting_refusal(result)) is_registering_refused_ = true;
  if (is_lasting_refusal(result) || is_passing_refusal(result)) return false;
  driver_.check(result, "cuMemHostRegister");
  mapped.dismiss();
  return true;
}

std::optional<Address> PinnedMemory::allocate_from_driver(std::size_t size) {
  // The driver would go on locking pages until the kernel kills a process.
  if (size > free_host_bytes()) return std::nullopt;
  const unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                         (kind_ == MemoryKind::kWriteCombined ? CU_MEMHOSTALLOC_WRITECOMBINED : 0);
  void* memory = nullptr;
  const CUresult result = context_.invoke(driver_.mem_host_alloc, &memory, size, flags);
  if (!driver_.had_room(result, "cuMemHostAlloc")) return std::nullopt;
  return std::bit_cast<Address>(memory);
}

bool PinnedMemory::is_registered(Address segment) {
  const LockGuard lock(mutex_);
  return registered_.contains(segment);
}

void PinnedMemory::forget(Extent memory) {
  {
    // First, since another thread may get the addresses as soon as they are unmapped.
    const LockGuard lock(mutex_);
    registered_.erase(memory.address);
  }
  unmap_resident(memory);
}

}  // namespace streampool::cuda
