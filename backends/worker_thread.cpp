#include "backends/worker_thread.hpp"

#include <system_error>
#include <thread>
#include <utility>

#include "backends/failures.hpp"

namespace streampool {
namespace {

std::atomic<std::uint64_t> next_id = 1;
thread_local const WorkerThread* worker_of_thread = nullptr;

}  // namespace

WorkerThread::WorkerThread() : id_(next_id.fetch_add(1, std::memory_order_relaxed)) {}

void WorkerThread::start() { start(std::lock_guard(mutex_)); }

void WorkerThread::start(const std::lock_guard<std::mutex>& /*held*/) {
  if (started_) return;
  try {
    std::thread([self = shared_from_this()] { self->run_tasks(); }).detach();
  } catch (const std::system_error& error) {
    throw_driver_failure("cannot start a queue's thread: {}", error.what());
  }
  started_ = true;
}

void WorkerThread::submit(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  start(lock);
  tasks_.push_back(std::move(task));
  submitted_.fetch_add(1, std::memory_order_release);
  work_arrived_.notify_one();
}

void WorkerThread::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  work_arrived_.notify_one();
}

void WorkerThread::block_until(Position position) {
  std::unique_lock lock(mutex_);
  task_finished_.wait(lock, [&] { return has_reached(position); });
}

bool WorkerThread::block_until(Position position, std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return task_finished_.wait_for(lock, timeout, [&] { return has_reached(position); });
}

bool WorkerThread::runs_this_thread() const { return worker_of_thread == this; }

void WorkerThread::run_tasks() noexcept {
  worker_of_thread = this;
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [&] { return closed_ || !tasks_.empty(); });
    if (tasks_.empty()) {
      return;
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    // What the task captured is gone before it counts as finished, and may use this worker.
    task = nullptr;
    lock.lock();
    finished_.fetch_add(1, std::memory_order_release);
    task_finished_.notify_all();
  }
}

}  // namespace streampool
