#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>

namespace streampool::test {

/// That tool makes launches slow, and makes some calls wait for a stream, such as its destruction.
inline bool is_under_compute_sanitizer() {
  return std::getenv("STREAMPOOL_TEST_UNDER_COMPUTE_SANITIZER") != nullptr;
}

/// Stalls queues until the test opens it, or drops it.
class Gate {
 public:
  /// Submit this to each queue to stall. It gives up in the end, so that a call which wrongly
  /// blocks fails its test instead of hanging it.
  [[nodiscard]] std::function<void()> task() const {
    return [opened = opened_] {
      const std::chrono::seconds patience(is_under_compute_sanitizer() ? 1 : 20);
      if (opened.wait_for(patience) == std::future_status::timeout) std::puts("A gate gave up.");
    };
  }

  void open() { opener_.set_value(); }

 private:
  std::promise<void> opener_;
  std::shared_future<void> opened_ = opener_.get_future().share();
};

}  // namespace streampool::test
