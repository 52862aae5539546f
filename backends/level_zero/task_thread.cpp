#include "backends/level_zero/task_thread.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "pool/failure.hpp"

namespace streampool::level_zero {
namespace {

thread_local bool is_task_thread = false;

/// False if the work before the task will never finish, as on a lost device.
bool await_turn(ze_event_handle_t ready) {
  try {
    await_signal(ready);
    return !has_exited();
  } catch (const engine::Failure&) {
    return false;  // Whoever waits for the queue gets the same error.
  }
}

}  // namespace

struct TaskThread::Inbox {
  std::optional<Task> next() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return is_closed || !tasks.empty(); });
    if (tasks.empty()) return std::nullopt;
    Task task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> tasks;
  bool is_closed = false;
};

TaskThread::TaskThread(EventPool& events) : inbox_(std::make_shared<Inbox>()) {
  try {
    std::thread([inbox = inbox_, &events] { serve(*inbox, events); }).detach();
  } catch (const std::system_error& error) {
    throw engine::Failure(engine::Failure::Cause::kDriver,
                          std::string("cannot start a queue's thread: ") + error.what());
  }
}

TaskThread::~TaskThread() {
  const std::lock_guard lock(inbox_->mutex);
  inbox_->is_closed = true;
  inbox_->changed.notify_one();
}

void TaskThread::submit(Task task) {
  const std::lock_guard lock(inbox_->mutex);
  inbox_->tasks.push_back(std::move(task));
  inbox_->changed.notify_one();
}

bool TaskThread::runs_caller() { return is_task_thread; }

void TaskThread::serve(Inbox& inbox, EventPool& events) noexcept {
  is_task_thread = true;
  while (std::optional<Task> task = inbox.next()) {
    if (await_turn(task->ready)) task->run();
    // What the task captured is gone before it counts as finished.
    task->run = nullptr;
    events.signal(task->done);
  }
}

}  // namespace streampool::level_zero
