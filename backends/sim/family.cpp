#include "backends/sim/family.hpp"

#include <algorithm>
#include <limits>

#include "backends/sim/require.hpp"

namespace streampool::sim {
namespace {

constexpr std::uintptr_t kHostMemoryId = std::numeric_limits<std::uintptr_t>::max();

}  // namespace

Family::Family(std::size_t host_bytes) : host_store_({id(), kHostMemoryId}, host_bytes) {}

Memory& Family::memory_of(DeviceId device, const Hardware& hardware) {
  const DeviceId holder = device.memory_holder();
  const std::lock_guard lock(mutex_);
  return memories_.try_emplace(holder, *this, holder, hardware).first->second;
}

void Family::set_peer_access(DeviceId device, DeviceId owner, bool is_enabled) {
  const std::lock_guard lock(mutex_);
  if (is_enabled) {
    require(devices_and_peers_.emplace(device, owner).second, "peer access is enabled already");
  } else {
    require(devices_and_peers_.erase({device, owner}) != 0, "peer access is not enabled");
  }
}

bool Family::has_peer_access(std::uintptr_t device_memory_id, std::uintptr_t owner_memory_id) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(devices_and_peers_, [&](const auto& pair) {
    return pair.first.memory_id() == device_memory_id && pair.second.memory_id() == owner_memory_id;
  });
}

}  // namespace streampool::sim
