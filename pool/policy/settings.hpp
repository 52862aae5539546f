#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "pool/base/call_site.hpp"
#include "pool/base/units.hpp"

namespace streampool::engine {

inline constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

enum class Mapping : std::uint8_t { kAuto, kOn, kOff, kSingle };

struct Settings {
  /// A hard cap on reserved bytes, until `Pool::set_limit`.
  std::size_t limit = kUnlimited;
  std::size_t initial_size = 0;
  /// Idle memory above this goes back at each synchronize.
  std::size_t release_threshold = kUnlimited;
  /// Memory that has not been needed for so long goes back.
  std::optional<std::chrono::nanoseconds> release_after;
  Mapping mapping = Mapping::kAuto;
  /// Once more than this awaits other queues, a queue waits for some of it before the pool grows.
  /// By default a queue waits only where the pool cannot grow, and with kUnlimited never.
  std::optional<std::size_t> max_pending;
  /// How long the host waits for pending memory before it reports out-of-memory.
  std::chrono::nanoseconds max_wait = std::chrono::seconds(5);
  /// A larger block is a driver allocation of its own, which goes back once it is free.
  std::size_t max_poolable_size = kUnlimited;
  /// How many free blocks of one bucket a queue keeps for itself, and how many large ones. By
  /// default, and at most, about 256 KiB of each bucket and 7 large ones.
  std::optional<std::size_t> capacity;
  /// The knob `slab_size`: the least that the pool takes from the driver at a time, if there is
  /// room.
  std::size_t min_growth = 2 * kMiB;
  /// Smaller requests are rounded up to this.
  std::size_t min_bucket_size = kMinAlignment;
  /// Once more than this is free, a free gives back what it can of the excess.
  std::size_t max_idle = kUnlimited;
  bool zero_init = false;
  /// Guards, poison, a quarantine and call stacks, for finding the program's own bugs.
  bool debug = false;
  /// With `debug`, how much freed memory is kept from reuse after its work has finished.
  std::size_t quarantine = 64 * kMiB;
  /// Up to so much host memory backs the blocks for which the device has no room.
  std::size_t overflow = 0;
  /// Null unless blocks are to carry their call sites.
  CallSiteFinder find_call_site = nullptr;
};

}  // namespace streampool::engine
