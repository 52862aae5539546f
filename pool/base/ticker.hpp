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

  /// Ticks end before the exit handlers that are registered by now, such as a driver's, run.
  static void stop_all_first_at_exit();

 private:
  std::jthread thread_;
};

}  // namespace streampool::engine
