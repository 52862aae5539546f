// Devices of any Level Zero driver, through the system's loader.
#pragma once

#include <memory>

#include "pool/provider/backend.hpp"

namespace streampool::level_zero {

/// Counts the root devices of all drivers, and creates no context. A missing loader or driver is a
/// result, not an error.
engine::Probe probe();

/// A root device, in the one context that its driver's devices share. Throws kUnavailable where
/// there is no driver or no device at all, and kInvalidArgument for an ordinal out of range.
std::unique_ptr<engine::Backend> open(int ordinal);

/// The caller's ze_context_handle_t and ze_device_handle_t, which may be a sub-device. The context
/// must outlive the result, whose destructor therefore waits for the work of its queues.
std::unique_ptr<engine::Backend> wrap(void* context, void* device);

}  // namespace streampool::level_zero
