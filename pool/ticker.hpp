#pragma once

#include <chrono>
#include <functional>
#include <thread>

namespace streampool::engine {

/// Calls a function at intervals, on a thread of its own, until it is destroyed or the process
/// begins to exit. A call that throws is skipped.
class Ticker {
 public:
  Ticker(std::chrono::nanoseconds interval, std::function<void()> tick);

 private:
  std::jthread thread_;
};

}  // namespace streampool::engine
