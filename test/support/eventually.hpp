#pragma once

#include <chrono>
#include <functional>
#include <thread>

namespace streampool::test {

/// Polls until `condition` holds. The deadline only keeps a failing test from hanging.
[[nodiscard]] inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

}  // namespace streampool::test
