#include "backends/custom/memory.hpp"

#include <algorithm>
#include <bit>

namespace streampool::custom {

std::optional<Address> Memory::allocate(std::size_t size) {
  void* memory = nullptr;
  STREAMPOOL_CALL_BACK(callbacks_, allocate, kind_, size, &memory);
  if (memory == nullptr) return std::nullopt;
  const Extent given{std::bit_cast<Address>(memory), size};
  ScopeGuard allocating([&] { deallocate(given); });
  callbacks_.check_addresses("allocate", given, engine::kMinAlignment);
  allocating.dismiss();
  return given.address;
}

void Memory::deallocate(Extent memory) {
  STREAMPOOL_CALL_BACK(callbacks_, deallocate, kind_, std::bit_cast<void*>(memory.address),
                       memory.size);
}

engine::MemoryInfo Memory::info() {
  engine::MemoryInfo info;
  STREAMPOOL_CALL_BACK(callbacks_, memory_info, kind_, &info.free_bytes, &info.total_bytes);
  // The engine's sums would overflow with a SIZE_MAX that stands for "plenty".
  info.total_bytes = std::min(info.total_bytes, engine::kMaxRequest);
  info.free_bytes = std::min(info.free_bytes, info.total_bytes);
  return info;
}

}  // namespace streampool::custom
