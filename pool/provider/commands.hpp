#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "pool/base/failure.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

inline CommandProvider& commands_of(Backend& backend) {
  if (backend.commands() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported, backend.name() + " can neither copy nor fill");
  }
  return *backend.commands();
}

inline void fill_with(std::byte value, Backend& backend, QueueHandle queue, Extent memory) {
  // Drivers fill faster by the word.
  const std::array word{value, value, value, value};
  CommandProvider& commands = commands_of(backend);
  const std::size_t width = (memory.address | memory.size) % word.size() == 0 ? word.size() : 1;
  commands.fill(queue, memory,
                std::span(word).first(std::min(width, commands.largest_fill_pattern())));
}

}  // namespace streampool::engine
