// Tells whether an out-of-order queue has done all its work. Not for direct use.
#pragma once

#include <deque>
#include <mutex>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/sycl/streams.hpp"

namespace streampool::sycl_ext::detail {

/// `ext_oneapi_empty` alone will not do. In DPC++ 2025 it overlooks a command that has not reached
/// the driver yet, because it depends on a host task.
class IdleProbe {
 public:
  explicit IdleProbe(sycl::queue queue) : queue_(std::move(queue)) {}

  /// The queue is not idle before this command of its is complete.
  void expect(const sycl::event& command) {
    const std::lock_guard lock(mutex_);
    drop_complete();
    expected_.push_back(command);
  }

  bool is_idle() {
    const std::lock_guard lock(mutex_);
    drop_complete();
    if (!expected_.empty() || is_recording(queue_) || !queue_.ext_oneapi_empty()) return false;
    // A group with no command holds nothing up. It follows the program's barriers, and is submitted
    // only after what a finished host task has released.
    expected_.push_back(
        outside_command_group([&] { return queue_.submit([](sycl::handler& /*handler*/) {}); }));
    drop_complete();
    return expected_.empty() && queue_.ext_oneapi_empty();
  }

 private:
  void drop_complete() {
    while (!expected_.empty() && is_complete(expected_.front())) expected_.pop_front();
  }

  std::mutex mutex_;
  sycl::queue queue_;
  std::deque<sycl::event> expected_;
};

}  // namespace streampool::sycl_ext::detail
