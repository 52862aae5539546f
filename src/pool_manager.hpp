#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string_view>
#include <vector>

#include "src/device_state.hpp"
#include "src/pool_state.hpp"

namespace streampool::detail {

struct PoolRequest {
  MemoryKind kind = MemoryKind::device;
  /// They override STREAMPOOL_CONF.
  std::string_view knobs;
  std::shared_ptr<BudgetState> budget;
  std::optional<engine::Extent> loan;
};

/// Every pool of the process, whether it caches or not, by descriptor and by address. Every call is
/// thread-safe, and holds no lock of the table's across a driver call. A forked child starts with
/// none.
class PoolManager {
 public:
  static PoolManager& instance();

  std::shared_ptr<PoolState> open(DeviceState& device, const PoolRequest& request);
  /// A default pool, or the staging pool for the library's own copies, which no knob affects. It is
  /// made at the first call.
  ManagedPool& standing_pool(PoolDescriptor::Owner owner, DeviceState& device, MemoryKind kind);

  /// Gives back what a dropped pool can without blocking, and forgets the pool once it is empty.
  void wind_down(ManagedPool& pool);
  /// Gives back the idle memory that the device's pools are not to keep. For after a synchronize.
  void release_excess(DeviceState& device);
  /// Waits for the pools' frees, as long as their settings allow, and forgets the pools. Memory
  /// that may still be in use is left to the driver.
  void close_all(FamilyState& family);

  /// Oldest first. One whose family is no longer in use has no device.
  std::vector<std::shared_ptr<PoolState>> handles_to_all();
  /// What holds `address`: where pools are over other pools' blocks, the innermost.
  std::shared_ptr<Holder> holder_of(engine::Address address);
  /// Whether any pool is over a program's own memory, in which case BlockMap may not have the
  /// innermost.
  [[nodiscard]] bool has_loans() const { return loan_count_.load(std::memory_order_acquire) != 0; }

 private:
  using Pools = std::vector<std::shared_ptr<ManagedPool>>;

  std::shared_ptr<ManagedPool> find(const PoolDescriptor& descriptor);
  Pools pools_of(const FamilyState& family);
  void add(const std::shared_ptr<ManagedPool>& pool);
  /// Needs the lock.
  void forget(const ManagedPool& pool);
  void forget_if_empty(ManagedPool& pool);
  void release_excess(ManagedPool& pool);
  /// A custom device's memory goes with its state, so all work is waited for, and pools stay for
  /// their blocks.
  void orphan_all(FamilyState& family);
  void check_loan(DeviceState& device, MemoryKind kind, engine::Extent loan);

  /// Held while a pool is made that must not be made twice.
  std::mutex opening_;
  std::atomic<std::uint64_t> explicit_count_{0};
  std::atomic<std::size_t> loan_count_{0};

  std::shared_mutex mutex_;
  std::map<PoolDescriptor, std::shared_ptr<ManagedPool>> pools_;
  /// Oldest first, so an inner one comes after the one that it is in.
  Pools borrowers_;
};

}  // namespace streampool::detail
