#pragma once

#include <memory>
#include <optional>

#include "pool/device/device.hpp"
#include "pool/pages/budget.hpp"
#include "pool/pages/observer.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Where a pool's memory comes from, and with whom it shares.
struct PoolContext {
  Device& device;
  /// One that the device has.
  MemoryKind kind = MemoryKind::kDevice;
  /// Null if the pool shares none.
  std::shared_ptr<Budget> budget;
  /// The program's own memory, if the pool is to use that and no other.
  std::optional<Extent> loan;
  /// Null for none. It outlives the pool.
  Observer* observer = nullptr;

  [[nodiscard]] MemoryProvider& memory() const { return *device.backend().memory_of(kind); }
};

}  // namespace streampool::engine
