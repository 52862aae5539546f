#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "pool/units.hpp"

namespace streampool::engine {

inline constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

enum class Mapping : std::uint8_t { kAuto, kOn, kOff };

struct Settings {
  /// A hard cap on reserved bytes.
  std::size_t limit = kUnlimited;
  Mapping mapping = Mapping::kAuto;
  /// Once more than this awaits other queues, a queue waits for some of it before the pool grows.
  std::size_t max_pending = 512 * kMiB;
  /// How long the host waits for pending memory before it reports out-of-memory.
  std::chrono::nanoseconds max_wait = std::chrono::seconds(5);
};

}  // namespace streampool::engine
