#include "backends/level_zero/queues.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

#include "pool/base/log.hpp"

namespace streampool::level_zero {
namespace {

/// What an EventHandle points to: one event for each list that it covers.
using Parts = std::vector<Event>;

ze_command_list_handle_t to_list(QueueHandle queue) {
  return std::bit_cast<ze_command_list_handle_t>(queue);
}

Parts* parts_of(EventHandle event) { return std::bit_cast<Parts*>(event); }

EventHandle to_handle(Parts parts, EventHandle spare) {
  if (spare == EventHandle::kNone) return std::bit_cast<EventHandle>(new Parts(std::move(parts)));
  *parts_of(spare) = std::move(parts);
  return spare;
}

[[noreturn]] void reject(QueueHandle queue, const char* reason) {
  throw_invalid("command list {} {}", fmt::ptr(to_list(queue)), reason);
}

}  // namespace

Queues::~Queues() {
  engine::logging_failure("closing a device", [&] { drain(); });
}

void Queues::drain() {
  for (const std::shared_ptr<List>& list : context_->lists().used_by(this)) {
    engine::logging_failure("closing a device", [&] { retire(list); });
  }
  engine::logging_failure("closing a device", [&] { drop_idle_retired(); });
  LockGuard lock(retiring_);
  if (retired_.empty()) return;
  // In this order, since the lists need their context to the end.
  struct Draining {
    std::shared_ptr<Context> context;
    std::vector<Retired> retired;
  };
  auto finish = [draining = Draining{context_, std::move(retired_)}]() mutable noexcept {
    const ExitDelay delay;
    draining.context->health().retry("closing a device", [&] {
      for (const Retired& entry : draining.retired) {
        if (entry.end && *entry.end) draining.context->events().await(entry.end->get());
      }
    });
    draining.retired.clear();
    draining.context.reset();
  };
  lock.unlock();
  // A task that drops the last reference to its device would wait for itself.
  if (context_->is_owned() || TaskThread::runs_caller()) {
    std::thread(std::move(finish)).detach();
  } else {
    finish();
  }
}

std::shared_ptr<List> Queues::list_of(QueueHandle queue) {
  std::shared_ptr<List> list = context_->lists().find(to_list(queue));
  if (list == nullptr) reject(queue, "is not a queue of this context");
  return list;
}

QueueHandle Queues::create_queue() {
  drop_idle_retired();
  const auto list =
      std::make_shared<List>(context_->events(), device_, context_->handle(), engine_);
  context_->lists().add_use(this, list);
  return std::bit_cast<QueueHandle>(list->handle());
}

void Queues::borrow_queue(QueueHandle queue) {
  context_->lists().add_use(this, std::make_shared<List>(context_->events(), device_,
                                                         context_->handle(), to_list(queue)));
}

void Queues::retire(const std::shared_ptr<List>& list) {
  const LockGuard lock(retiring_);
  // Whatever fails, the handle is not to be used again.
  context_->lists().end_use(this, *list);
  std::optional<Event>& end = retired_.emplace_back(Retired{list}).end;
  // Our own list can record its last event later, but this is the last chance with a borrowed one.
  if (!list->is_owned()) {
    context_->health().retry("returning a queue", [&] { end = list->record_last(); });
  }
  drop_idle_retired();
}

void Queues::record_retired() {
  for (Retired& entry : retired_) {
    if (entry.end) continue;
    if (!entry.list->is_owned()) context_->health().check();
    entry.end = entry.list->record_last();
  }
}

void Queues::drop_idle_retired() {
  const LockGuard lock(retiring_);
  record_retired();
  // Partitioning only swaps, so a query that throws loses nothing.
  const auto idle = std::ranges::partition(retired_, [](const Retired& entry) {
    return *entry.end != nullptr && !is_signalled(entry.end->get());
  });
  retired_.erase(idle.begin(), idle.end());
}

void Queues::submit(QueueHandle queue, std::function<void()> task) {
  list_of(queue)->submit(std::move(task));
}

void Queues::submit_native(QueueHandle queue, const std::function<void()>& enqueue) {
  list_of(queue)->enqueue(enqueue);
}

bool Queues::needs_event_at_free(QueueHandle queue) {
  const std::shared_ptr<List> list = context_->lists().find(to_list(queue));
  return list == nullptr || !list->is_in_order();
}

void Queues::check_queue(QueueHandle queue) {
  ze_command_list_handle_t handle = to_list(queue);
  if (handle == nullptr) reject(queue, "is null, and Level Zero has no default queue");
  if (const std::shared_ptr<List> known = context_->lists().find(handle)) {
    if (&known->device() != &device_) reject(queue, "belongs to another device");
    if (known->is_capturing()) refuse_capture();
    return;
  }
  if (is_of_other(handle, context_->handle())) reject(queue, "belongs to another context");
  if (is_of_other(handle, device_.handle)) reject(queue, "belongs to another device");
  if (is_regular(handle)) {
    throw_unsupported(
        "the command list is not immediate: it records commands for replay, which is "
        "not supported");
  }
  if (device_.driver.is_capturing(handle)) refuse_capture();
}

std::optional<std::uint64_t> Queues::identify(QueueHandle queue) {
  if (const std::shared_ptr<List> list = context_->lists().find(to_list(queue))) {
    return list->is_capturing() ? std::nullopt : std::optional(list->id());
  }
  if (to_list(queue) != nullptr && device_.driver.is_capturing(to_list(queue))) return std::nullopt;
  return List::new_id();
}

// The spare's own events are let go, not reused: their lists know when that is safe.
EventHandle Queues::record(QueueHandle queue, EventHandle spare) {
  return to_handle({list_of(queue)->record()}, spare);
}

EventHandle Queues::record_all(EventHandle spare) {
  Parts parts;
  const LockGuard lock(retiring_);
  drop_idle_retired();
  for (const Retired& entry : retired_) parts.push_back(*entry.end);
  for (const std::shared_ptr<List>& list : context_->lists().used_by(this)) {
    parts.push_back(list->record());
  }
  return to_handle(std::move(parts), spare);
}

void Queues::destroy_event(EventHandle event) noexcept { delete parts_of(event); }

bool Queues::is_finished(EventHandle event) {
  return std::ranges::all_of(
      *parts_of(event), [&](const Event& part) { return context_->events().poll(part.get()); });
}

void Queues::await(EventHandle event) {
  for (const Event& part : *parts_of(event)) context_->events().await(part.get());
}

void* Queues::native_event(EventHandle event) {
  const Parts& parts = *parts_of(event);
  return parts.size() == 1 ? parts.front().get() : nullptr;
}

EventHandle Queues::borrow_event(void* native) {
  if (native == nullptr) {
    throw_invalid("the Level Zero event is null");
  }
  const Event unowned(Event(), static_cast<ze_event_handle_t>(native));
  return to_handle({unowned}, EventHandle::kNone);
}

void Queues::wait(QueueHandle queue, EventHandle event) {
  const std::shared_ptr<List> list = list_of(queue);
  for (const Event& part : *parts_of(event)) list->wait(part);
}

}  // namespace streampool::level_zero
