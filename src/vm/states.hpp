// What AddressRange and PhysicalMemory point to, and the checks that they share with Mapping.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "pool/base/mutex.hpp"
#include "pool/heap/region_map.hpp"
#include "pool/provider/backend.hpp"
#include "src/base/access.hpp"
#include "src/runtime/region_owner.hpp"

namespace streampool::detail {

/// Throws where the device cannot map.
engine::PageProvider& pages_of(DeviceState& device);

/// Throws OutOfMemory where the driver refuses.
engine::Extent reserve_addresses(engine::PageProvider& pages, std::size_t size,
                                 std::size_t alignment, engine::Address hint);

// `what` names the value in the Error that these throw.
void check_multiple(std::string_view what, std::size_t value, std::size_t granularity);
/// Refuses 0, and sizes so large that rounding them could overflow.
void check_size(std::string_view what, std::size_t size);
void check_backend(std::string_view what, Backend found, Backend expected);

class AddressRangeState final : public engine::Owner, public RegionOwner {
 public:
  AddressRangeState(std::shared_ptr<DeviceState> device, std::size_t size, engine::Address hint);
  ~AddressRangeState() override;

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::Extent extent() const { return extent_; }

  /// Sets part of the range aside for one mapping. Throws if any of it is taken.
  void occupy(engine::Extent part, DeviceState& owner);
  void vacate(engine::Extent part) noexcept;
  /// Its first `size` bytes count as one block, whatever mappings they are in.
  void set_block_size(std::size_t size);

  Home home_of(engine::Address address) override;
  std::optional<engine::Extent> block_at(engine::Address address) override;

 private:
  struct Part {
    std::size_t size = 0;
    DeviceState* owner = nullptr;
  };
  using Parts = std::map<engine::Address, Part>;

  [[nodiscard]] Parts::const_iterator part_at(engine::Address address) const SP_REQUIRES(mutex_);

  const std::shared_ptr<DeviceState> device_;
  const engine::Extent extent_;

  engine::Mutex mutex_;
  Parts parts_ SP_GUARDED_BY(mutex_);
  std::optional<std::size_t> block_size_ SP_GUARDED_BY(mutex_);
};

class PhysicalMemoryState {
 public:
  PhysicalMemoryState(std::shared_ptr<DeviceState> device, std::size_t size);
  PhysicalMemoryState(const PhysicalMemoryState&) = delete;
  PhysicalMemoryState& operator=(const PhysicalMemoryState&) = delete;
  ~PhysicalMemoryState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::PageHandle page() const { return page_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  const std::shared_ptr<DeviceState> device_;
  const engine::PageHandle page_;
  const std::size_t size_;
};

}  // namespace streampool::detail
