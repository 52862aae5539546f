// The thread on which pools look at queues. Not for direct use.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <sycl/sycl.hpp>
#include <thread>
#include <utility>

#include "streampool/export.h"

namespace streampool::sycl_ext::detail {

/// A pool asks under its locks, and in calls that submit nothing in SYCL's own form. But SYCL
/// refuses a submission inside a command group. And while one thread waits for a command behind a
/// host task, DPC++ blocks every submission, that task's too. So the caller only waits for an
/// answer, briefly.
class Submitter {
 public:
  using Answer = std::future<std::optional<sycl::event>>;

  // Never destroyed, since static objects may free. Visible, so that a process has one.
  STREAMPOOL_API static Submitter& instance() {
    static auto* const submitter = new Submitter;
    return *submitter;
  }

  template <typename Question>
  Answer ask(Question question) {
    Job job(std::move(question));
    Answer answer = job.get_future();
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
      has_jobs_ = true;
    }
    wake_.notify_one();
    return answer;
  }

  /// Whether the answer has come. While the thread is known to be blocked, it does not wait.
  bool await_briefly(const Answer& answer) {
    const auto has_come = [&](std::chrono::milliseconds time) {
      return answer.wait_for(time) == std::future_status::ready;
    };
    if (is_blocked_) return has_come({});
    if (spin_until([&] { return has_come({}); }) || has_come(kPatience)) return true;
    const std::lock_guard lock(mutex_);
    is_blocked_ = !has_come({});
    return !is_blocked_;
  }

 private:
  using Job = std::packaged_task<std::optional<sycl::event>()>;

  static constexpr std::chrono::milliseconds kPatience{100};
  /// Waking a thread takes several times as long as an answer.
  static constexpr std::chrono::microseconds kSpin{50};

  Submitter() {
    std::thread([this] { serve(); }).detach();
    // A job that was given up on must not run while SYCL shuts down.
    std::atexit([] { instance().ask([] { return std::nullopt; }).wait_for(kPatience); });
  }

  template <typename Condition>
  static bool spin_until(Condition condition) {
    const auto end = std::chrono::steady_clock::now() + kSpin;
    while (!condition()) {
      if (std::chrono::steady_clock::now() >= end) return false;
      std::this_thread::yield();
    }
    return true;
  }

  [[noreturn]] void serve() {
    for (;;) {
      spin_until([&] { return has_jobs_.load(); });
      take_job()();
      const std::lock_guard lock(mutex_);
      is_blocked_ = false;
    }
  }

  Job take_job() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return !jobs_.empty(); });
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    has_jobs_ = !jobs_.empty();
    return job;
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> jobs_;
  // Both are written under the lock.
  std::atomic<bool> has_jobs_{false};
  std::atomic<bool> is_blocked_{false};
};

}  // namespace streampool::sycl_ext::detail
