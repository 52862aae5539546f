#pragma once

#include <atomic>
#include <memory>

#include "streampool/queue.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {

/// Holds back a queue's later work until it is ended or dropped.
class Stall {
 public:
  explicit Stall(const Queue& queue) {
    // A simulated queue stands still by itself, and would run the gate on the test's own thread.
    if (queue.device().backend() != Backend::sim) queue.submit(gate_.task());
    queue.submit([is_over = is_over_] { *is_over = true; });
  }

  /// True too early only if a call has blocked on the queue.
  [[nodiscard]] bool is_over() const { return *is_over_; }
  void end() { gate_.open(); }

 private:
  Gate gate_;
  std::shared_ptr<std::atomic<bool>> is_over_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace streampool::test
