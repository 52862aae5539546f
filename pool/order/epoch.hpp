#pragma once

#include <atomic>
#include <cstdint>

namespace streampool::engine {

/// Numbers the parts into which events divide a queue's work. Epoch 0 is always finished.
using Epoch = std::uint64_t;

struct EpochCounters {
  /// The one that new work belongs to.
  std::atomic<Epoch> open{1};
  std::atomic<Epoch> finished{0};
};

}  // namespace streampool::engine
