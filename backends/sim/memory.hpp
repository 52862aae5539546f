#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "backends/sim/address_space.hpp"
#include "backends/sim/backing_store.hpp"
#include "backends/sim/device_id.hpp"
#include "backends/sim/hardware.hpp"
#include "backends/sim/scheduler.hpp"
#include "backends/sim/types.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::sim {

/// Tracks one device's memory as a driver would, by CUDA's rules, and refuses any call that
/// breaks them. As a MemoryProvider it gives device memory.
class Memory final : public engine::MemoryProvider,
                     public engine::PageProvider,
                     public engine::SharingProvider {
 public:
  /// `host_store` and `scheduler` are the family's.
  Memory(DeviceId holder, const Hardware& hardware, BackingStore& host_store, Scheduler& scheduler);

  /// Null where the device lacks the kind.
  engine::MemoryProvider* of(MemoryKind kind);

  std::optional<Address> allocate(std::size_t size) override { return device_.allocate(size); }
  void deallocate(Extent memory) override { device_.deallocate(memory); }
  bool blocks_to_deallocate() override { return hardware_.blocks_to_deallocate; }
  engine::MemoryInfo info() override { return store_.info(); }

  std::size_t granularity() override { return kGranule; }
  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override;
  void unreserve(Extent reservation) override { space_.unreserve(reservation); }
  std::optional<PageHandle> create(std::size_t size) override;
  bool has_host_pages() override { return true; }
  std::optional<PageHandle> create_on_host(std::size_t size) override;
  void destroy(PageHandle page) override;
  bool maps_twice() override { return hardware_.maps_twice; }
  bool map(Extent where, PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override;
  bool set_access(Extent mappings, Access access) override;
  Access access(Address address) override;

  // There are no bytes to share: a descriptor is a token, and an imported page takes no memory.
  engine::DeviceUuid uuid() override;
  engine::SharedPage export_page(PageHandle page) override;
  std::optional<PageHandle> import_page(engine::SharedPage page, std::size_t size) override;
  std::size_t registrable_granularity() override { return kGranule; }
  std::optional<PageHandle> create_registrable(std::size_t size) override { return create(size); }

  /// `device` has this memory. All devices that have it reach the same peers.
  void set_peer_access(DeviceId device, DeviceId owner, bool is_enabled);
  /// What this device's work may do with a mapping.
  Access access_to(const AddressSpace::Mapping& mapping);
  /// The same for a copy, which may also go through the device that owns the memory.
  Access copy_access_to(const AddressSpace::Mapping& mapping);

  /// The physical extents behind addresses of any kind. No physical address is ever used twice.
  /// Throws unless this device can write all of them.
  std::vector<Extent> physical(Extent addresses);
  /// `observer` is called with addresses of any kind just before this device unmaps or frees them.
  void on_unmap(std::function<void(Extent)> observer) { on_unmap_ = std::move(observer); }
  /// Addresses that this device has reserved or allocated, other than for host memory.
  std::size_t address_bytes() { return space_.reserved_bytes(store_.owner()); }
  /// What the calls that took, mapped and returned memory here would take on an H100. It has no
  /// bearing on the simulated clock.
  [[nodiscard]] std::chrono::nanoseconds estimated_driver_time() const {
    return std::chrono::nanoseconds(driver_nanoseconds_.load());
  }

 private:
  static constexpr std::size_t kGranule = 2 * engine::kMiB;

  /// Each segment is a reservation that one page fills.
  class Segments final : public engine::MemoryProvider {
   public:
    Segments(Memory& memory, MemoryKind kind) : memory_(memory), kind_(kind) {}

    std::optional<Address> allocate(std::size_t size) override;
    void deallocate(Extent memory) override;
    bool blocks_to_deallocate() override { return memory_.blocks_to_deallocate(); }
    engine::MemoryInfo info() override { return store().info(); }

   private:
    BackingStore& store() { return engine::is_host(kind_) ? memory_.host_store_ : memory_.store_; }

    Memory& memory_;
    const MemoryKind kind_;
  };

  BackingStore& store_of(PageHandle page) { return host_store_.has(page) ? host_store_ : store_; }
  bool has_peer_access(Owner owner);
  /// Throws if one is a segment.
  std::ptrdiff_t count_pages(Extent mappings);
  void charge(std::chrono::nanoseconds price) { driver_nanoseconds_ += price.count(); }
  void observe_and_unmap(Extent mappings);

  const DeviceId holder_;
  const Hardware hardware_;
  BackingStore& host_store_;
  Scheduler& scheduler_;
  AddressSpace& space_ = AddressSpace::instance();
  BackingStore store_;
  std::function<void(Extent)> on_unmap_;
  std::atomic<std::chrono::nanoseconds::rep> driver_nanoseconds_ = 0;
  Mutex mutex_;
  std::set<std::pair<DeviceId, DeviceId>> devices_and_peers_ SP_GUARDED_BY(mutex_);

  Segments device_{*this, MemoryKind::kDevice};
  Segments host_{*this, MemoryKind::kHost};
  Segments write_combined_{*this, MemoryKind::kWriteCombined};
  Segments shared_{*this, MemoryKind::kShared};
  Segments read_only_shared_{*this, MemoryKind::kReadOnlyShared};
};

}  // namespace streampool::sim
