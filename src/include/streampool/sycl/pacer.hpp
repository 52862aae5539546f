// Bounds the memory that awaits unordered work, by pausing the host. Not for direct use.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>

#include "streampool/pool.hpp"
#include "streampool/sycl/streams.hpp"

namespace streampool::sycl_ext::detail {

/// The work may be waiting for this very thread, so a pause ends, and its backlog is then put up
/// with. The next pause is twice as long, so that slow work is outlasted in the end.
class Pacer {
 public:
  /// `backlog` is the last that is known, and `poll` finds the present one.
  template <typename Poll>
  void pause_while_far_ahead(const Pool& pool, std::size_t backlog, Poll poll) {
    if (backlog < tolerated_) tolerated_ = backlog;
    const std::size_t most = tolerated_ + std::min(kAllowance, pool.limit() / 4);
    if (backlog <= most) return;
    const auto end = std::chrono::steady_clock::now() +
                     kFirstPause * (1 << std::min(timeouts_.load(), kMaxDoublings));
    while ((backlog = poll()) > most) {
      if (std::chrono::steady_clock::now() >= end) {
        tolerated_ = backlog;
        ++timeouts_;
        return;
      }
      std::this_thread::sleep_for(kPollInterval);
    }
    timeouts_ = 0;
  }

 private:
  static constexpr std::size_t kAllowance = std::size_t{128} << 20;
  static constexpr std::chrono::milliseconds kFirstPause{20};
  static constexpr int kMaxDoublings = 8;

  // An update that another thread undoes only changes a pause.
  std::atomic<std::size_t> tolerated_{0};
  std::atomic<int> timeouts_{0};
};

}  // namespace streampool::sycl_ext::detail
