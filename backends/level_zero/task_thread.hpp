#pragma once

#include <functional>
#include <memory>

#include "backends/level_zero/event_pool.hpp"
#include "backends/worker_thread.hpp"

namespace streampool::level_zero {

/// Runs one list's host tasks in order. Once the context has failed, it drops them instead, and the
/// list goes no further.
class TaskThread {
 public:
  /// The list keeps both events, and their pool, until `done` is signalled or this object is gone.
  struct Task {
    ze_event_handle_t ready = nullptr;
    std::function<void()> run;
    ze_event_handle_t done = nullptr;
  };

  explicit TaskThread(EventPool& events) : events_(events) { worker_->start(); }
  TaskThread(const TaskThread&) = delete;
  TaskThread& operator=(const TaskThread&) = delete;
  /// Waits until each task has run or been dropped, unless the process exits.
  ~TaskThread();

  void submit(Task task);

  /// Whether the caller is the thread of any list.
  static bool runs_caller();

 private:
  EventPool& events_;
  const std::shared_ptr<WorkerThread> worker_ = std::make_shared<WorkerThread>();
};

}  // namespace streampool::level_zero
