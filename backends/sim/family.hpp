#pragma once

#include <cstddef>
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
  explicit Family(std::size_t host_bytes = 256 * engine::kGiB);

  Scheduler& scheduler() { return scheduler_; }
  Imports& imports() { return imports_; }
  /// `hardware` counts only the first time.
  Memory& memory_of(DeviceId device, const Hardware& hardware);

 private:
  BackingStore host_store_;
  Mutex mutex_;
  std::map<DeviceId, Memory> memories_ SP_GUARDED_BY(mutex_);
  Scheduler scheduler_;
  Imports imports_{scheduler_};
};

}  // namespace streampool::sim
