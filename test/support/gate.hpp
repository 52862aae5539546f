#pragma once

#include <chrono>
#include <functional>
#include <future>

namespace streampool::test {

/// Stalls queues until the test opens it, or drops it.
class Gate {
 public:
  /// Submit this to each queue to stall. It gives up in the end, so that a call which wrongly
  /// blocks fails its test instead of hanging it.
  [[nodiscard]] std::function<void()> task() const {
    return [opened = opened_] { opened.wait_for(std::chrono::seconds(20)); };
  }

  void open() { opener_.set_value(); }

 private:
  std::promise<void> opener_;
  std::shared_future<void> opened_ = opener_.get_future().share();
};

}  // namespace streampool::test
