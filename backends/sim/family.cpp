#include "backends/sim/family.hpp"

#include <cstdint>
#include <limits>

namespace streampool::sim {
namespace {

constexpr std::uintptr_t kHostMemoryId = std::numeric_limits<std::uintptr_t>::max();

}  // namespace

Family::Family(std::size_t host_bytes)
    : host_store_({reinterpret_cast<std::uintptr_t>(this), kHostMemoryId}, host_bytes) {}

Memory& Family::memory_of(DeviceId device, const Hardware& hardware) {
  const DeviceId holder = device.memory_holder();
  const LockGuard lock(mutex_);
  return memories_.try_emplace(holder, holder, hardware, host_store_, scheduler_).first->second;
}

}  // namespace streampool::sim
