#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include "backends/sim/backing_store.hpp"
#include "backends/sim/device_id.hpp"
#include "backends/sim/hardware.hpp"
#include "backends/sim/imports.hpp"
#include "backends/sim/memory.hpp"
#include "backends/sim/scheduler.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// All the state of some simulated devices, which lasts until the last of them is closed.
class Family {
 public:
  explicit Family(std::size_t host_bytes = 256 * engine::kGiB)
      : host_store_({reinterpret_cast<std::uintptr_t>(this), kHostMemoryId}, host_bytes) {}

  Scheduler& scheduler() { return scheduler_; }
  Imports& imports() { return imports_; }
  /// `hardware` counts only the first time.
  Memory& memory_of(DeviceId device, const Hardware& hardware) {
    const DeviceId holder = device.memory_holder();
    const LockGuard lock(mutex_);
    return memories_.try_emplace(holder, holder, hardware, host_store_, scheduler_).first->second;
  }

 private:
  static constexpr std::uintptr_t kHostMemoryId = UINTPTR_MAX;

  BackingStore host_store_;
  Mutex mutex_;
  std::map<DeviceId, Memory> memories_ SP_GUARDED_BY(mutex_);
  Scheduler scheduler_;
  Imports imports_{scheduler_};
};

}  // namespace streampool::sim
