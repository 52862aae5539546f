#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "pool/base/mutex.hpp"
#include "src/config/knobs.hpp"
#include "src/runtime/managed_pool.hpp"

namespace streampool::detail {

struct PoolRequest {
  MemoryKind kind = MemoryKind::device;
  /// They override STREAMPOOL_CONF.
  std::string_view knobs;
  std::shared_ptr<BudgetState> budget;
  /// The program's own memory, if the pool is to be over that.
  std::optional<engine::Extent> external;
};

/// `knobs` over what the environment gives now. Throws Error, quoting the bad text.
config::Config pool_config(DeviceState& device, MemoryKind kind, std::string_view knobs = {});

/// Every pool of the process, whether it caches or not, by descriptor and by address. Every call is
/// thread-safe, and holds no lock of the table's across a driver call. A forked child starts with
/// none.
class PoolManager {
 public:
  static PoolManager& instance();

  /// Called while a pool cannot be forgotten, so that it can get a handle.
  using Visit = std::function<void(ManagedPool&)>;

  void open(DeviceState& device, const PoolRequest& request, const Visit& take_handle);
  /// A default pool, or the staging pool for the library's own copies, which no knob affects. It is
  /// made at the first call.
  ManagedPool& builtin_pool(PoolDescriptor::Owner owner, DeviceState& device, MemoryKind kind);
  /// The same, with no lock after the first call.
  static ManagedPool& default_pool(DeviceState& device, MemoryKind kind);

  /// Gives back what a dropped pool can without blocking, and forgets the pool once it is empty.
  void drain(ManagedPool& pool);
  /// Gives back the idle memory that the device's pools are not to keep. For after a synchronize.
  void release_excess(DeviceState& device);
  /// Waits for the pools' frees, as long as their settings allow, and forgets the pools. Memory
  /// that may still be in use is left to the driver.
  void close_all(FamilyState& family);

  using Pools = std::vector<std::shared_ptr<ManagedPool>>;
  Pools pools_of(const FamilyState& family);
  void for_each(const Visit& visit);
  /// What holds `address`: where pools are over other pools' blocks, the innermost.
  std::shared_ptr<RegionOwner> owner_of(engine::Address address);
  /// Whether any pool is over external memory, in which case BlockMap may not have the innermost.
  [[nodiscard]] static bool has_external_pools() {
    return external_count.load(std::memory_order_acquire) != 0;
  }
  /// It grows once `for_each` can see a new pool.
  [[nodiscard]] static std::uint64_t opened_count() { return pools_opened.load(); }

 private:
  std::shared_ptr<ManagedPool> find(const PoolDescriptor& descriptor);
  void add(const std::shared_ptr<ManagedPool>& pool);
  void forget(const ManagedPool& pool) SP_REQUIRES(mutex_);
  void forget_if_empty(ManagedPool& pool);
  void release_excess(ManagedPool& pool);
  /// A custom device's memory goes with its state, so all work is waited for, and pools stay for
  /// their blocks.
  void orphan_all(FamilyState& family);
  void check_external(DeviceState& device, MemoryKind kind, engine::Extent memory);

  /// Held while a pool is made that must not be made twice.
  engine::Mutex opening_;
  std::atomic<std::uint64_t> explicit_count_{0};
  /// Static, since each free by address reads it. A forked child may find it too high, which is
  /// safe.
  static inline constinit std::atomic<std::size_t> external_count{0};
  static inline constinit std::atomic<std::uint64_t> pools_opened{0};

  engine::SharedMutex mutex_;
  std::map<PoolDescriptor, std::shared_ptr<ManagedPool>> pools_ SP_GUARDED_BY(mutex_);
  /// Those over external memory. Oldest first, so an inner one comes after the one that it is in.
  Pools external_pools_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::detail
