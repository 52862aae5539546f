#pragma once

#include <chrono>
#include <functional>
#include <thread>

namespace streampool::engine {

/// Calls a function at intervals, on a thread of its own, until it is destroyed or the process
/// begins to exit. Of calls in a row that throw, the first is logged.
class Ticker {
 public:
  Ticker(std::chrono::nanoseconds interval, std::function<void()> tick);

 private:
  std::jthread thread_;
};

}  // namespace streampool::engine
