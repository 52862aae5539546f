#include "backends/custom/queues.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <tuple>
#include <utility>

namespace streampool::custom {
namespace {

using Task = std::function<void()>;

constinit std::atomic<std::uint64_t> queue_count{0};

void* to_native(QueueHandle queue) { return std::bit_cast<void*>(queue); }

void run_and_delete(void* task) noexcept { (*std::unique_ptr<Task>(static_cast<Task*>(task)))(); }

}  // namespace

QueueHandle Queues::create_queue() {
  void* native = nullptr;
  STREAMPOOL_CALL_BACK(callbacks_, create_queue, &native);
  ScopeGuard creating([&] { STREAMPOOL_CALL_BACK(callbacks_, destroy_queue, native); });
  const auto queue = std::bit_cast<QueueHandle>(native);
  const LockGuard lock(mutex_);
  const bool is_new = live_.try_emplace(queue, Use{++queue_count, 1}).second;
  creating.dismiss();
  if (!is_new) callbacks_.fail("create_queue", "it gave a queue that is in use already");
  return queue;
}

void Queues::destroy_queue(QueueHandle queue) {
  engine::logging_failure("dropping a queue", [&] { return_queue(queue); });
  STREAMPOOL_CALL_BACK(callbacks_, destroy_queue, to_native(queue));
}

void Queues::synchronize(QueueHandle queue) {
  STREAMPOOL_CALL_BACK(callbacks_, await_event, record_native(queue).get());
}

void Queues::submit(QueueHandle queue, Task task) {
  if (callbacks_.ops().submit == nullptr) {
    throw_unsupported("the backend {} has no `submit`, so it runs no tasks", callbacks_.name());
  }
  auto owned = std::make_unique<Task>(std::move(task));
  STREAMPOOL_CALL_BACK(callbacks_, submit, to_native(queue), run_and_delete, owned.get());
  std::ignore = owned.release();
}

void Queues::borrow_queue(QueueHandle queue) {
  const LockGuard lock(mutex_);
  // A handle's value may come back, for another queue.
  if (Use& use = live_[queue]; use.count++ == 0) use.id = ++queue_count;
}

void Queues::return_queue(QueueHandle queue) {
  const LockGuard lock(mutex_);
  if (--live_.at(queue).count != 0) return;
  live_.erase(queue);
  ScopeGuard leaving([&] {
    engine::assume_held(mutex_);
    has_lost_work_ = true;
  });
  draining_.push_back(record_native(queue));
  leaving.dismiss();
  for (auto next = draining_.begin(); next != draining_.end();) {
    next = has_finished(*next) ? draining_.erase(next) : next + 1;
  }
}

bool Queues::is_unordered(QueueHandle queue) {
  const auto callback = callbacks_.ops().is_unordered;
  return callback != nullptr && callback(callbacks_.state(), to_native(queue)) != 0;
}

std::optional<std::uint64_t> Queues::identify(QueueHandle queue) {
  const LockGuard lock(mutex_);
  const auto found = live_.find(queue);
  if (found == live_.end()) {
    throw_invalid("the queue was neither made nor wrapped on this device");
  }
  return found->second.id;
}

Queues::Parts& Queues::parts_of(EventHandle event) { return *std::bit_cast<Parts*>(event); }

EventHandle Queues::to_event(Parts parts, EventHandle spare) {
  if (spare == EventHandle::kNone) return std::bit_cast<EventHandle>(new Parts(std::move(parts)));
  parts_of(spare) = std::move(parts);
  return spare;
}

Queues::NativeEvent Queues::record_native(QueueHandle queue) {
  void* native = nullptr;
  STREAMPOOL_CALL_BACK(callbacks_, record_event, to_native(queue), &native);
  return {native, [&callbacks = callbacks_](void* event) {
            engine::logging_failure("dropping an event",
                                    [&] { STREAMPOOL_CALL_BACK(callbacks, destroy_event, event); });
          }};
}

bool Queues::has_finished(const NativeEvent& part) {
  if (part.use_count() == 0) return false;
  int is_finished = 0;
  STREAMPOOL_CALL_BACK(callbacks_, query_event, part.get(), &is_finished);
  return is_finished != 0;
}

void* Queues::to_await(const NativeEvent& part) const {
  if (part.use_count() == 0) {
    callbacks_.fail("record_event", "nothing tells when a dropped queue's work is done");
  }
  return part.get();
}

EventHandle Queues::record(QueueHandle queue, EventHandle spare) {
  return to_event({record_native(queue)}, spare);
}

EventHandle Queues::record_all(EventHandle spare) {
  const LockGuard lock(mutex_);
  Parts parts = draining_;
  // To throw here would keep the pools from serving the other queues.
  if (has_lost_work_) parts.emplace_back();
  for (const auto& [queue, use] : live_) parts.push_back(record_native(queue));
  return to_event(std::move(parts), spare);
}

void Queues::destroy_event(EventHandle event) noexcept { delete std::bit_cast<Parts*>(event); }

bool Queues::is_finished(EventHandle event) {
  return std::ranges::all_of(parts_of(event),
                             [&](const NativeEvent& part) { return has_finished(part); });
}

void Queues::await(EventHandle event) {
  // A copy, in case one of the tasks that we wait for destroys the event.
  for (const NativeEvent& part : Parts(parts_of(event))) {
    STREAMPOOL_CALL_BACK(callbacks_, await_event, to_await(part));
  }
}

void* Queues::native_event(EventHandle event) { return parts_of(event).front().get(); }

EventHandle Queues::borrow_event(void* native) {
  return to_event({NativeEvent(native, [](void*) {})}, EventHandle::kNone);
}

void Queues::wait(QueueHandle queue, EventHandle event) {
  for (const NativeEvent& part : parts_of(event)) {
    STREAMPOOL_CALL_BACK(callbacks_, wait_event, to_native(queue), to_await(part));
  }
}

}  // namespace streampool::custom
