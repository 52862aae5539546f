#pragma once

#include <memory>
#include <optional>

#include "pool/base/units.hpp"
#include "src/device_state.hpp"

namespace streampool::detail {

/// An engine::Owner as the API knows it: a pool, or a range of addresses.
class Holder {
 public:
  struct Home {
    MemoryKind kind = MemoryKind::device;
    /// Null if the device is no longer in use.
    std::shared_ptr<DeviceState> device;
  };

  /// Quick, and does not tell whether a pool's memory is in a live block.
  virtual Home home_of(engine::Address address) = 0;
  virtual std::optional<engine::Extent> block_at(engine::Address address) = 0;

 protected:
  ~Holder() = default;
};

}  // namespace streampool::detail
