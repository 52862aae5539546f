#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace streampool {

/// Runs tasks in order on a thread of its own. The thread shares ownership, so nobody has to join
/// it: neither dropping a worker nor leaving the process blocks.
class WorkerThread : public std::enable_shared_from_this<WorkerThread> {
 public:
  /// A count of tasks.
  using Position = std::uint64_t;

  WorkerThread();

  /// Unique in the process.
  [[nodiscard]] std::uint64_t id() const { return id_; }

  /// Starts the thread now, and not with the first task.
  void start();
  /// `task` must not throw.
  void submit(std::function<void()> task);
  /// The thread ends once it has run what it holds. Nothing may be submitted afterwards.
  void close();

  [[nodiscard]] Position end() const { return submitted_.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_reached(Position position) const {
    return finished_.load(std::memory_order_acquire) >= position;
  }
  void block_until(Position position);
  /// False if the time runs out first.
  bool block_until(Position position, std::chrono::milliseconds timeout);
  [[nodiscard]] bool runs_this_thread() const;

 private:
  void start(const std::lock_guard<std::mutex>& held);
  void run_tasks() noexcept;

  const std::uint64_t id_;
  // Written under mutex_, and read without it.
  std::atomic<Position> submitted_ = 0;
  std::atomic<Position> finished_ = 0;

  // Not annotated, since that takes condition_variable_any and its second lock for each task.
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable task_finished_;
  std::deque<std::function<void()>> tasks_;
  bool started_ = false;
  bool closed_ = false;
};

}  // namespace streampool
