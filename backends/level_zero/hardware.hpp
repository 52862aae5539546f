// The devices of all drivers. They are found once, and last as long as the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "backends/level_zero/driver.hpp"
#include "backends/level_zero/ledger.hpp"

namespace streampool::level_zero {

/// The command queue group that runs kernels.
struct ComputeGroup {
  std::uint32_t ordinal = 0;
  std::uint32_t engines = 0;
  std::size_t largest_fill_pattern = 0;
};

/// A root device or a sub-device, whatever the context.
struct Device {
  Device(const Driver& driver, ze_device_handle_t handle, int ordinal, Ledger* whole = nullptr,
         std::size_t parts = 1);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Driver& driver;
  ze_device_handle_t handle;
  /// That of the root device.
  int ordinal;
  std::string name;
  std::size_t allocation_cap = 0;
  ze_device_memory_access_properties_t access{};
  std::optional<ComputeGroup> compute;
  mutable Ledger ledger;
  std::list<Device> sub_devices;
};

struct Hardware {
  /// Throws kUnavailable where there is no loader or no driver.
  static const Hardware& get();

  /// Null unless the handle is of a root device or of a sub-device.
  [[nodiscard]] const Device* find(ze_device_handle_t handle) const;

  std::list<Driver> drivers;
  std::list<Device> roots;
};

}  // namespace streampool::level_zero
