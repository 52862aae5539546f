#pragma once

#include <cstdint>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// Registered memory is kPinned too, and an address that the driver does not know is kOrdinary.
enum class PointerType : std::uint8_t { kOrdinary, kPinned, kManaged, kDevice };

struct Pointer {
  Address address = 0;
  PointerType type = PointerType::kOrdinary;
  int ordinal = 0;
  /// Null for mapped memory and that of the driver's pools, which belong to no context.
  CUcontext context = nullptr;

  [[nodiscard]] bool is_on_host() const {
    return type == PointerType::kOrdinary || type == PointerType::kPinned;
  }
};

Pointer look_up(const Context& context, Address address);

}  // namespace streampool::cuda
