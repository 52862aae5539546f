#include "backends/cuda/memory.hpp"

#include "backends/system_memory.hpp"

namespace streampool::cuda {

bool Memory::is_offered(const Context& context, MemoryKind kind) {
  switch (kind) {
    case MemoryKind::kDevice:
      return true;
    case MemoryKind::kHost:
      return context.supports(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING);
    case MemoryKind::kWriteCombined:
      // Elsewhere kernels know such memory by another address than the host does.
      return is_offered(context, MemoryKind::kHost) &&
             context.supports(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
    case MemoryKind::kShared:
    case MemoryKind::kReadOnlyShared:
      return context.supports(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
  }
  return false;
}

std::optional<Address> Memory::allocate(std::size_t size) {
  if (size > engine::kMaxRequest) {
    return std::nullopt;
  }
  if (kind_ == MemoryKind::kDevice) {
    return allocate_on_device(size);
  }
  return is_host(kind_) ? pinned_.allocate(size) : allocate_managed(size);
}

std::optional<Address> Memory::allocate_on_device(std::size_t size) {
  CUdeviceptr address = 0;
  const CUresult result = context_.invoke(driver_.mem_alloc, &address, size);
  if (!driver_.had_room(result, "cuMemAlloc")) return std::nullopt;
  return address;
}

std::optional<Address> Memory::allocate_managed(std::size_t size) {
  // The driver finds pages only when they are touched, which is too late to refuse.
  if (size > context_.device_bytes() + system_memory().total_bytes) {
    return std::nullopt;
  }
  CUdeviceptr address = 0;
  const char* call = "cuMemAllocManaged";
  const CUresult result = context_.run_relaxed([&] {
    const CUresult allocated = driver_.mem_alloc_managed(&address, size, CU_MEM_ATTACH_GLOBAL);
    if (allocated != CUDA_SUCCESS || kind_ != MemoryKind::kReadOnlyShared) {
      return allocated;
    }
    call = "cuMemAdvise";
    const CUresult advised =
        driver_.mem_advise(address, size, CU_MEM_ADVISE_SET_READ_MOSTLY, context_.device());
    if (advised != CUDA_SUCCESS) {
      driver_.mem_free(address);
    }
    return advised;
  });
  if (!driver_.had_room(result, call)) return std::nullopt;
  return address;
}

void Memory::deallocate(Extent memory) {
  if (is_host(kind_)) return pinned_.deallocate(memory);
  driver_.check_unless_shut_down(context_.invoke(driver_.mem_free, memory.address), "cuMemFree");
}

engine::MemoryInfo Memory::info() {
  if (is_host(kind_)) {
    return system_memory();
  }
  engine::MemoryInfo info;
  driver_.check(context_.invoke(driver_.mem_get_info, &info.free_bytes, &info.total_bytes),
                "cuMemGetInfo");
  return info;
}

}  // namespace streampool::cuda
