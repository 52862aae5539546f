#pragma once

#include <array>
#include <cstddef>

#include "pool/caching/central_heap.hpp"
#include "pool/caching/reclaimer.hpp"
#include "pool/caching/slow_path.hpp"

namespace streampool::engine {

/// Gives back the memory that a pool has not needed during the last few ticks.
class IdleRelease {
 public:
  static constexpr std::size_t kTicks = 4;

  IdleRelease(CentralHeap& central, Reclaimer& reclaimer, SlowPath& supply)
      : central_(central), reclaimer_(reclaimer), supply_(supply) {
    peaks_.fill(kUnlimited / 2);
  }

  /// For one thread at a time.
  void tick();

 private:
  CentralHeap& central_;
  Reclaimer& reclaimer_;
  SlowPath& supply_;
  std::array<std::size_t, kTicks> peaks_{};
  std::size_t tick_count_ = 0;
};

}  // namespace streampool::engine
