#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "backends/sim/device_id.hpp"
#include "backends/sim/hardware.hpp"
#include "backends/sim/imports.hpp"
#include "backends/sim/memory.hpp"
#include "backends/sim/scheduler.hpp"
#include "backends/sim/store.hpp"

namespace streampool::sim {

/// All the state of some simulated devices, which lasts until the last of them is closed.
class Family {
 public:
  explicit Family(std::size_t host_bytes = 256 * engine::kGiB);

  [[nodiscard]] std::uintptr_t id() const { return reinterpret_cast<std::uintptr_t>(this); }
  Store& host_store() { return host_store_; }
  Scheduler& scheduler() { return scheduler_; }
  Imports& imports() { return imports_; }
  /// `hardware` counts only the first time.
  Memory& memory_of(DeviceId device, const Hardware& hardware);

  void set_peer_access(DeviceId device, DeviceId owner, bool is_enabled);
  /// Devices that have the same memory reach the same peers.
  bool has_peer_access(std::uintptr_t device_memory_id, std::uintptr_t owner_memory_id);

 private:
  Store host_store_;
  std::mutex mutex_;
  std::map<DeviceId, Memory> memories_;
  std::set<std::pair<DeviceId, DeviceId>> devices_and_peers_;
  Scheduler scheduler_;
  Imports imports_{scheduler_};
};

}  // namespace streampool::sim
