// What a pool says of an address that is no live block. `stacks` are the debug knob's.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "pool/base/failure.hpp"
#include "pool/base/units.hpp"

namespace streampool::engine {

[[noreturn]] inline void throw_invalid_pointer(Address address, std::string_view cause,
                                               std::string_view stacks = {}) {
  throw Failure(Failure::Cause::kInvalidPointer,
                fmt::format("pointer {:#x} {}{}", address, cause, stacks));
}

[[noreturn]] inline void throw_already_free(Address address, std::string_view stacks = {}) {
  throw_invalid_pointer(address, "is already free: a double free, or a use after free", stacks);
}

/// An address before the block is in its guard.
[[noreturn]] inline void throw_inside_block(Address address, Address block,
                                            std::string_view stacks = {}) {
  throw_invalid_pointer(
      address,
      address < block ? fmt::format("is {} bytes before the block at {:#x}", block - address, block)
                      : fmt::format("is an interior pointer, {} bytes into the block at {:#x}",
                                    address - block, block),
      stacks);
}

}  // namespace streampool::engine
