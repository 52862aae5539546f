#pragma once

#include <array>
#include <cstddef>

#include "pool/central.hpp"
#include "pool/reclaimer.hpp"
#include "pool/supply.hpp"

namespace streampool::engine {

/// Gives back the memory that a pool has not needed during the last few ticks.
class IdleRelease {
 public:
  static constexpr std::size_t kTicks = 4;

  IdleRelease(Central& central, Reclaimer& reclaimer, Supply& supply)
      : central_(central), reclaimer_(reclaimer), supply_(supply) {
    peaks_.fill(kUnlimited / 2);
  }

  /// For one thread at a time.
  void tick();

 private:
  Central& central_;
  Reclaimer& reclaimer_;
  Supply& supply_;
  std::array<std::size_t, kTicks> peaks_{};
  std::size_t tick_count_ = 0;
};

}  // namespace streampool::engine
