#pragma once

#include <algorithm>
#include <chrono>

#include "pool/backend.hpp"

namespace streampool::engine {

/// Paces a loop in which the host polls for queues' work, and ends it in time.
class Patience {
 public:
  Patience(QueueProvider& queues, std::chrono::nanoseconds limit)
      : queues_(queues), limit_(limit) {}

  /// False, at once, when the time is up.
  bool pause() {
    // A simulated device's pauses take no time on the clock.
    if (std::max<std::chrono::nanoseconds>(paused_, Clock::now() - start_) >= limit_) return false;
    const std::chrono::nanoseconds pause = std::clamp(paused_, kShortestPause, kLongestPause);
    queues_.pause(pause);
    paused_ += pause;
    return true;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::nanoseconds kShortestPause = std::chrono::microseconds(20);
  static constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(2);

  QueueProvider& queues_;
  const std::chrono::nanoseconds limit_;
  const Clock::time_point start_ = Clock::now();
  std::chrono::nanoseconds paused_{0};
};

}  // namespace streampool::engine
