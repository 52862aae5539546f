#pragma once

#include <algorithm>
#include <chrono>

#include "pool/policy/tuning.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Paces a loop in which the host polls for queues' work, and ends it in time.
class PollDeadline {
 public:
  PollDeadline(QueueProvider& queues, std::chrono::nanoseconds limit)
      : queues_(queues), limit_(limit) {}

  /// False, at once, when too little time is left, of the loop's own limit or of `limit`.
  bool pause(std::chrono::nanoseconds limit = std::chrono::nanoseconds::max()) {
    const std::chrono::nanoseconds waited = queues_.now() - start_;
    const std::chrono::nanoseconds left = std::min(limit, limit_) - waited;
    if (left < policy::kShortestPause) return false;
    queues_.pause(
        std::clamp(waited, policy::kShortestPause, std::min(policy::kLongestPause, left)));
    return true;
  }

 private:
  QueueProvider& queues_;
  const std::chrono::nanoseconds limit_;
  const std::chrono::nanoseconds start_ = queues_.now();
};

}  // namespace streampool::engine
