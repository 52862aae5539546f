// The knobs of a pool on a device that is open.
#pragma once

#include <cstddef>
#include <string_view>

#include "src/config/knobs.hpp"
#include "streampool/memory_kind.hpp"

namespace streampool::detail {

class DeviceState;
using config::Config;

/// The size of the memory that a pool of that kind draws on.
std::size_t memory_size(DeviceState& device, MemoryKind kind);

/// `knobs` over what the environment gives now. Throws Error, quoting the bad text.
Config pool_config(DeviceState& device, MemoryKind kind, std::string_view knobs = {});

}  // namespace streampool::detail
