#include "backends/level_zero/task_thread.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "pool/base/failure.hpp"

namespace streampool::level_zero {
namespace {

thread_local bool is_task_thread = false;

constexpr auto kExitCheckPeriod = std::chrono::milliseconds(20);

/// False if the work before the task will never finish, as on a lost device.
bool await_turn(EventPool& events, ze_event_handle_t ready) {
  const ExitDelay delay;
  if (has_exited() || events.health().has_failed()) return false;
  return events.health().insist("starting a queue's task", [&] { events.await(ready); }) &&
         !has_exited();
}

}  // namespace

struct TaskThread::Inbox {
  std::optional<Task> next() {
    std::unique_lock lock(mutex);
    is_busy = false;
    if (is_closed) changed.notify_all();
    changed.wait(lock, [&] { return is_closed || !tasks.empty(); });
    if (tasks.empty()) return std::nullopt;
    is_busy = true;
    Task task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> tasks;
  bool is_busy = false;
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
  std::unique_lock lock(inbox_->mutex);
  inbox_->is_closed = true;
  inbox_->changed.notify_one();
  while ((inbox_->is_busy || !inbox_->tasks.empty()) && !has_exited()) {
    inbox_->changed.wait_for(lock, kExitCheckPeriod);
  }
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
    const bool has_turn = await_turn(events, task->ready);
    if (has_turn) task->run();
    // What the task captured is gone before it counts as finished.
    task->run = nullptr;
    if (has_turn) events.signal(task->done);
  }
}

}  // namespace streampool::level_zero
