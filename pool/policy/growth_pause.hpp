#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>

#include "pool/base/units.hpp"

namespace streampool::engine {

/// How long the host polls for pending memory before a pool grows instead. Any thread may use it,
/// but only one at a time may note growth.
class GrowthPause {
 public:
  void note_growth(std::size_t bytes, std::chrono::nanoseconds time) {
    // The least so far, since a call that the driver held up says nothing of the next.
    const std::chrono::nanoseconds measured = time / pages_in(bytes);
    per_page_ = has_grown_ ? std::min(per_page_.load(), measured) : measured;
    has_grown_ = true;
  }
  void note_poll(std::chrono::nanoseconds time, bool has_memory_returned) {
    credit_ = has_memory_returned ? kCredit : credit_.load() - time;
  }

  /// As long as growing takes. While memory keeps returning, the host is merely ahead of busy
  /// queues and loses nothing by waiting longer. A stalled queue soon uses that credit up.
  [[nodiscard]] std::chrono::nanoseconds limit(std::size_t bytes) const {
    return per_page_.load() * pages_in(bytes) * (credit_.load().count() > 0 ? kExtension : 1);
  }

 private:
  static constexpr std::chrono::nanoseconds kCredit = std::chrono::milliseconds(10);
  static constexpr int kExtension = 16;

  static std::chrono::nanoseconds::rep pages_in(std::size_t bytes) {
    return static_cast<std::chrono::nanoseconds::rep>(std::max(bytes, kMinPage) / kMinPage);
  }

  std::atomic<std::chrono::nanoseconds> per_page_{};
  std::atomic<std::chrono::nanoseconds> credit_{};
  bool has_grown_ = false;
};

}  // namespace streampool::engine
