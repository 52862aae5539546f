#pragma once

#include <cstdint>

#include "backends/cuda/context.hpp"
#include "pool/units.hpp"

namespace streampool::cuda {

/// Registered memory is kPinned too, and an address that the driver does not know is kOrdinary.
enum class PointerType : std::uint8_t { kOrdinary, kPinned, kManaged, kDevice };

PointerType type_of(const Context& context, engine::Address address);

}  // namespace streampool::cuda
