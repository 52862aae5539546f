// NVIDIA GPUs, through the Driver API. Every call leaves the thread's current context as it was.
#pragma once

#include <memory>
#include <optional>

#include "pool/provider/backend.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::cuda {

/// Creates no context. A missing driver is a result, not an error.
engine::Probe probe();

/// The device's primary context. Throws kUnavailable where there is no driver or no device at all,
/// and kInvalidArgument for an ordinal out of range.
std::unique_ptr<engine::Backend> open(int ordinal);

/// The caller's CUcontext, which must outlive the result.
std::unique_ptr<engine::Backend> wrap(void* context);

/// The device whose primary context this CUcontext is. Creates no context. All primary contexts are
/// one family, and any other context is a family of its own.
std::optional<int> primary_ordinal(void* context);

/// Empty if no visible device has the UUID. Creates no context.
std::optional<int> ordinal_with(const engine::DeviceUuid& uuid);

}  // namespace streampool::cuda
