// The backends by name, and one state for each device, so that all users share its default pools.
#pragma once

#include <memory>

#include "pool/provider/backend.hpp"
#include "src/device_state.hpp"

namespace streampool::detail {

engine::Probe probe(Backend backend);

/// It stays in use for the rest of the process.
std::shared_ptr<DeviceState> open_device(Backend backend, int ordinal);
std::shared_ptr<DeviceState> wrap_device(Backend backend, void* context, void* device);
std::shared_ptr<DeviceState> make_custom_device(const streampool_backend_ops_t& ops, void* state);

}  // namespace streampool::detail
