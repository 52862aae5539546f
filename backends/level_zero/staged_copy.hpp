#pragma once

#include <cstddef>

#include "backends/level_zero/context.hpp"
#include "backends/level_zero/list.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// One end of a copy, and a device that reaches it.
struct Endpoint {
  Address address = 0;
  const Device& device;
};

/// Copies in the order of `list`, whose device lacks access to an end: lists of the two ends'
/// devices take turns with a pinned staging buffer.
void copy_through_host(Context& context, List& list, Endpoint to, Endpoint from, std::size_t size);

}  // namespace streampool::level_zero
