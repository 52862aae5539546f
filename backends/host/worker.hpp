#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace streampool::host {

/// Runs tasks in order on a thread of its own. The thread starts with the first task and shares
/// ownership, so nobody has to join it: neither dropping a worker nor leaving the process blocks.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  /// A count of tasks.
  using Position = std::uint64_t;

  Worker();

  /// Unique in the process.
  [[nodiscard]] std::uint64_t id() const { return id_; }

  /// `task` must not throw.
  void submit(std::function<void()> task);
  /// The thread ends once it has run what it holds. Nothing may be submitted afterwards.
  void close();

  [[nodiscard]] Position end() const { return submitted_.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_reached(Position position) const {
    return finished_.load(std::memory_order_acquire) >= position;
  }
  void block_until(Position position);
  [[nodiscard]] bool runs_this_thread() const;

 private:
  void run_tasks() noexcept;

  const std::uint64_t id_;
  // Written under mutex_, and read without it.
  std::atomic<Position> submitted_ = 0;
  std::atomic<Position> finished_ = 0;

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable task_finished_;
  std::deque<std::function<void()>> tasks_;
  bool started_ = false;
  bool closed_ = false;
};

}  // namespace streampool::host
