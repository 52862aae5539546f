#include "backends/level_zero/task_thread.hpp"

#include <chrono>
#include <utility>

namespace streampool::level_zero {
namespace {

thread_local bool is_task_thread = false;

constexpr auto kExitCheckPeriod = std::chrono::milliseconds(20);

/// False if the work before the task will never finish, as on a lost device.
bool await_turn(EventPool& events, ze_event_handle_t ready) {
  const ExitDelay delay;
  if (has_exited() || events.health().has_failed()) return false;
  return events.health().retry("starting a queue's task", [&] { events.await(ready); }) &&
         !has_exited();
}

}  // namespace

TaskThread::~TaskThread() {
  worker_->close();
  while (!has_exited() && !worker_->block_until(worker_->end(), kExitCheckPeriod)) {
  }
}

void TaskThread::submit(Task task) {
  worker_->submit([&events = events_, task = std::move(task)]() mutable {
    is_task_thread = true;
    const bool has_turn = await_turn(events, task.ready);
    if (has_turn) task.run();
    // What the task captured is gone before it counts as finished.
    task.run = nullptr;
    if (has_turn) events.signal(task.done);
  });
}

bool TaskThread::runs_caller() { return is_task_thread; }

}  // namespace streampool::level_zero
