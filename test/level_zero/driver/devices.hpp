#pragma once

#include <cstddef>
#include <cstdint>

#include "test/level_zero/driver/state.hpp"

namespace streampool::test::ze {

struct QueueGroup {
  ze_command_queue_group_property_flags_t flags = 0;
  std::uint32_t engines = 0;
  std::size_t longest_pattern = 0;
};

/// Every device has the same groups.
QueueGroup queue_group(std::uint32_t ordinal);

/// Its maxMemAllocSize.
std::size_t largest_allocation(std::size_t root);

bool can_access(const Device& device, const Device& owner);

}  // namespace streampool::test::ze
