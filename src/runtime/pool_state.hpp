// What a Pool points to.
#pragma once

#include <memory>

#include "src/runtime/managed_pool.hpp"

namespace streampool::detail {

class PoolState {
 public:
  /// The caller keeps the pool's family open.
  explicit PoolState(ManagedPool& pool);
  PoolState(const PoolState&) = delete;
  PoolState& operator=(const PoolState&) = delete;
  ~PoolState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  /// Throws in a forked child.
  [[nodiscard]] ManagedPool& engine() const {
    device_->check_is_own();
    return *pool_;
  }
  /// For what takes no lock, and for callers that see to a forked child themselves.
  [[nodiscard]] ManagedPool& unchecked_engine() const { return *pool_; }
  /// The device, if the pool is plain. One comparison then admits a call to the warm path.
  [[nodiscard]] const DeviceState* plain_device() const { return plain_device_; }

 private:
  const std::shared_ptr<DeviceState> device_;
  const std::shared_ptr<ManagedPool> pool_;
  const DeviceState* const plain_device_ = pool_->stack().is_plain() ? device_.get() : nullptr;
};

}  // namespace streampool::detail
