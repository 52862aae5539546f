#include "backends/host/queues.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace streampool::host {
namespace {

class Event {
 public:
  /// Keeps the list's capacity, so that recording again takes no malloc.
  void clear() { marks_.clear(); }

  void add_pending_work(WorkerThread& worker) {
    if (const WorkerThread::Position end = worker.end(); !worker.has_reached(end)) {
      marks_.push_back({worker.shared_from_this(), end});
    }
  }

  [[nodiscard]] bool is_finished() const {
    return std::ranges::all_of(
        marks_, [](const Mark& mark) { return mark.worker->has_reached(mark.position); });
  }

  [[nodiscard]] bool needs_this_thread() const {
    return std::ranges::any_of(marks_, [](const Mark& mark) {
      return mark.worker->runs_this_thread() && !mark.worker->has_reached(mark.position);
    });
  }

  void block_until_finished() const {
    for (const Mark& mark : marks_) {
      mark.worker->block_until(mark.position);
    }
  }

 private:
  struct Mark {
    std::shared_ptr<WorkerThread> worker;
    WorkerThread::Position position = 0;
  };

  std::vector<Mark> marks_;
};

[[noreturn]] void reject_handle() {
  throw_invalid("the handle is not that of a live queue of this host device");
}

[[noreturn]] void reject_wait_for_own_queue() {
  throw_invalid("a task cannot wait for its own queue");
}

WorkerThread& to_worker(QueueHandle queue) {
  auto* worker = std::bit_cast<WorkerThread*>(queue);
  if (worker == nullptr) {
    reject_handle();
  }
  return *worker;
}

Event* to_event(EventHandle event) { return std::bit_cast<Event*>(event); }

template <typename Fill>
EventHandle record_with(EventHandle spare, const Fill& fill) {
  if (spare != EventHandle::kNone) {
    to_event(spare)->clear();
    fill(*to_event(spare));
    return spare;
  }
  auto event = std::make_unique<Event>();
  fill(*event);
  return std::bit_cast<EventHandle>(event.release());
}

}  // namespace

Queues::~Queues() {
  for (const auto& [handle, worker] : live_) {
    worker->close();
  }
}

QueueHandle Queues::create_queue() {
  auto worker = std::make_shared<WorkerThread>();
  const auto queue = std::bit_cast<QueueHandle>(worker.get());
  const LockGuard lock(mutex_);
  live_.emplace(queue, std::move(worker));
  return queue;
}

void Queues::destroy_queue(QueueHandle queue) {
  const LockGuard lock(mutex_);
  const auto found = live_.find(queue);
  if (found == live_.end()) {
    reject_handle();
  }
  std::erase_if(draining_,
                [](const std::weak_ptr<WorkerThread>& worker) { return worker.expired(); });
  WorkerThread& worker = *found->second;
  if (!worker.has_reached(worker.end())) {
    draining_.push_back(found->second);
  }
  worker.close();
  live_.erase(found);
}

void Queues::synchronize(QueueHandle queue) {
  // Shared, in case one of the tasks that we wait for destroys the queue.
  const std::shared_ptr<WorkerThread> worker = to_worker(queue).shared_from_this();
  if (worker->runs_this_thread()) {
    reject_wait_for_own_queue();
  }
  worker->block_until(worker->end());
}

void Queues::submit(QueueHandle queue, std::function<void()> task) {
  to_worker(queue).submit(std::move(task));
}

void Queues::check_queue(QueueHandle queue) {
  const LockGuard lock(mutex_);
  if (!live_.contains(queue)) {
    reject_handle();
  }
}

std::optional<std::uint64_t> Queues::identify(QueueHandle queue) { return to_worker(queue).id(); }

EventHandle Queues::record(QueueHandle queue, EventHandle spare) {
  WorkerThread& worker = to_worker(queue);
  return record_with(spare, [&](Event& event) { event.add_pending_work(worker); });
}

EventHandle Queues::record_all(EventHandle spare) {
  const LockGuard lock(mutex_);
  return record_with(spare, [&](Event& event) {
    engine::assume_held(mutex_);
    for (const auto& [handle, worker] : live_) {
      event.add_pending_work(*worker);
    }
    for (const std::weak_ptr<WorkerThread>& destroyed : draining_) {
      if (const std::shared_ptr<WorkerThread> worker = destroyed.lock()) {
        event.add_pending_work(*worker);
      }
    }
  });
}

void Queues::destroy_event(EventHandle event) noexcept { delete to_event(event); }

bool Queues::is_finished(EventHandle event) { return to_event(event)->is_finished(); }

void Queues::await(EventHandle event) {
  // A copy, in case one of the tasks that we wait for destroys the event.
  const Event awaited = *to_event(event);
  if (awaited.needs_this_thread()) {
    reject_wait_for_own_queue();
  }
  awaited.block_until_finished();
}

void* Queues::native_event(EventHandle event) { return to_event(event); }

EventHandle Queues::borrow_event(void* native) { return std::bit_cast<EventHandle>(native); }

void Queues::wait(QueueHandle queue, EventHandle event) {
  WorkerThread& worker = to_worker(queue);
  if (!to_event(event)->is_finished()) {
    // A copy, since the event may be recorded again or destroyed before the task runs.
    worker.submit([awaited = *to_event(event)] { awaited.block_until_finished(); });
  }
}

}  // namespace streampool::host
