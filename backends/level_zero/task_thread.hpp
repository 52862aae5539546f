#pragma once

#include <functional>
#include <memory>

#include "backends/level_zero/event_pool.hpp"

namespace streampool::level_zero {

/// Runs one list's host tasks in order. Nobody joins the thread: it ends once this object is gone
/// and its tasks have run.
class TaskThread {
 public:
  /// The list keeps both events, and their pool, until `done` is signalled.
  struct Task {
    ze_event_handle_t ready = nullptr;
    std::function<void()> run;
    ze_event_handle_t done = nullptr;
  };

  explicit TaskThread(EventPool& events);
  TaskThread(const TaskThread&) = delete;
  TaskThread& operator=(const TaskThread&) = delete;
  ~TaskThread();

  void submit(Task task);

  /// Whether the caller is the thread of any list.
  static bool runs_caller();

 private:
  struct Inbox;

  static void serve(Inbox& inbox, EventPool& events) noexcept;

  std::shared_ptr<Inbox> inbox_;
};

}  // namespace streampool::level_zero
