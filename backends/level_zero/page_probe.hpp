#pragma once

#include <optional>

#include "backends/level_zero/context.hpp"
#include "backends/level_zero/hardware.hpp"

namespace streampool::level_zero {

/// Whether the driver reserves addresses and creates physical memory. Debian 12's gives page sizes,
/// but does neither.
bool has_virtual_memory(ze_context_handle_t context, const Device& device);

struct MappingAbilities {
  bool maps_parts = false;
  bool maps_twice = false;
};

/// Finds out with real bytes, on a list of its own, since a driver may accept a mapping that it
/// does not honor. Empty if the driver has no memory for that.
std::optional<MappingAbilities> probe_mapping(Context& context, const Device& device);

}  // namespace streampool::level_zero
