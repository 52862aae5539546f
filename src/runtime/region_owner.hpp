#pragma once

#include <memory>
#include <optional>

#include "pool/base/units.hpp"
#include "src/runtime/device_state.hpp"

namespace streampool::detail {

/// An engine::Owner as the API knows it: a pool, an address range or an imported view.
class RegionOwner {
 public:
  struct Home {
    MemoryKind kind = MemoryKind::device;
    /// Null if the device has closed.
    std::shared_ptr<DeviceState> device;
  };

  /// Which device's memory it is. Quick, and does not tell whether a pool's memory is in a live
  /// block.
  virtual Home home_of(engine::Address address) = 0;
  virtual std::optional<engine::Extent> block_at(engine::Address address) = 0;

 protected:
  ~RegionOwner() = default;
};

}  // namespace streampool::detail
