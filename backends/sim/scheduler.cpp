#include "backends/sim/scheduler.hpp"

#include <algorithm>

#include "pool/base/scope_guard.hpp"

namespace streampool::sim {
namespace {

constexpr std::size_t kFirstHandle = 16;

}  // namespace

std::shared_ptr<Scheduler::Queue> Scheduler::make_queue(DeviceId device) {
  static constinit std::atomic<std::uint64_t> queue_count = 0;
  auto queue = std::make_shared<Queue>();
  queue->device = device;
  queue->identity = ++queue_count;
  return queue;
}

std::shared_ptr<Scheduler::Queue>& Scheduler::find(QueueName queue) {
  if (queue.handle == kPerThread) {
    std::shared_ptr<Queue>& own = by_thread_[{queue.device, std::this_thread::get_id()}];
    if (own == nullptr) own = make_queue(queue.device);
    return own;
  }
  const std::size_t index = static_cast<std::size_t>(queue.handle) - kFirstHandle;
  if (index >= by_handle_.size() || by_handle_[index] == nullptr ||
      by_handle_[index]->device != queue.device) {
    throw_invalid("the handle is not that of a live queue of this simulated device");
  }
  return by_handle_[index];
}

QueueHandle Scheduler::create_queue(DeviceId device) {
  const LockGuard lock(mutex_);
  auto place = std::ranges::find(by_handle_, nullptr);
  if (place == by_handle_.end()) place = by_handle_.emplace(place);
  *place = make_queue(device);
  return QueueHandle{kFirstHandle + static_cast<std::size_t>(place - by_handle_.begin())};
}

void Scheduler::destroy_queue(QueueName queue) {
  const LockGuard lock(mutex_);
  find(queue).reset();
}

std::uint64_t Scheduler::identify(QueueName queue) {
  const LockGuard lock(mutex_);
  return find(queue)->identity;
}

void Scheduler::enqueue(QueueName queue, Item item) {
  const LockGuard lock(mutex_);
  const std::shared_ptr<Queue>& found = find(queue);
  if (found->items.empty()) busy_.push_back(found);
  found->items.push_back(std::move(item));
}

void Scheduler::submit(QueueName queue, Work work) { enqueue(queue, {.work = std::move(work)}); }

void Scheduler::wait(QueueName queue, EventHandle event) {
  const LockGuard lock(mutex_);
  find(queue);
  if (!is_reached(find(event))) enqueue(queue, {.awaited = find(event)});
}

bool Scheduler::has_pending_use(Extent addresses) {
  const auto overlaps = [&](Extent used) { return used.overlaps(addresses); };
  const LockGuard lock(mutex_);
  for (const std::shared_ptr<Queue>& queue : busy_) {
    for (const Item& item : queue->items) {
      if (std::ranges::any_of(item.work.uses, overlaps)) return true;
    }
  }
  return false;
}

Scheduler::Point Scheduler::end_of(const std::shared_ptr<Queue>& queue) {
  return {queue, queue->done + queue->items.size()};
}

Scheduler::Event Scheduler::end_of_all(DeviceId device) {
  Event event;
  for (const std::shared_ptr<Queue>& queue : busy_) {
    if (device.contains(queue->device)) event.push_back(end_of(queue));
  }
  return event;
}

EventHandle Scheduler::store(Event event, EventHandle spare) {
  if (spare == EventHandle::kNone) {
    return events_.emplace(EventHandle{++event_count_}, std::move(event)).first->first;
  }
  find(spare) = std::move(event);
  return spare;
}

EventHandle Scheduler::record(QueueName queue, EventHandle spare) {
  const LockGuard lock(mutex_);
  const std::shared_ptr<Queue>& found = find(queue);
  return store(found->items.empty() ? Event{} : Event{end_of(found)}, spare);
}

EventHandle Scheduler::record_all(DeviceId device, EventHandle spare) {
  const LockGuard lock(mutex_);
  return store(end_of_all(device), spare);
}

Scheduler::Event& Scheduler::find(EventHandle event) {
  const auto found = events_.find(event);
  require(found != events_.end(), "no such event");
  return found->second;
}

void Scheduler::destroy_event(EventHandle event) noexcept {
  const LockGuard lock(mutex_);
  events_.erase(event);
}

bool Scheduler::is_reached(const Event& event) {
  return std::ranges::all_of(
      event, [](const Point& point) { return point.queue->done >= point.position; });
}

bool Scheduler::is_finished(EventHandle event) {
  const LockGuard lock(mutex_);
  return is_reached(find(event));
}

bool Scheduler::is_runnable(const Queue& queue) {
  const Item& next = queue.items.front();
  return !queue.is_running && is_reached(next.awaited) &&
         (!next.work.is_open || next.work.is_open());
}

void Scheduler::run_next(Queue& queue) {
  // An item that throws is done all the same, so that it is reported once.
  const engine::ScopeGuard finish([&] {
    engine::assume_held(mutex_);
    queue.is_running = false;
    queue.items.pop_front();
    ++queue.done;
    if (queue.items.empty()) {
      std::erase_if(busy_, [&](const auto& busy) { return busy.get() == &queue; });
    }
  });
  queue.is_running = true;
  if (const auto task = std::exchange(queue.items.front().work.task, nullptr)) task();
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the chain of waits, which cannot be a cycle.
void Scheduler::run_to(const Point& point) {
  Queue& queue = *point.queue;
  while (queue.done < point.position) {
    // A copy, since a task of another queue may advance this one.
    const std::uint64_t done = queue.done;
    for (const Point& awaited : Event(queue.items.front().awaited)) run_to(awaited);
    if (queue.done != done) continue;
    require(is_runnable(queue), "the queue would never finish");
    run_next(queue);
  }
}

void Scheduler::synchronize(QueueName queue) {
  const LockGuard lock(mutex_);
  run_to(end_of(find(queue)));
}

void Scheduler::synchronize_all(DeviceId device) {
  const LockGuard lock(mutex_);
  for (const Point& point : end_of_all(device)) run_to(point);
}

void Scheduler::await(EventHandle event) {
  const LockGuard lock(mutex_);
  // A copy, since a task may destroy the event.
  for (const Point& point : Event(find(event))) run_to(point);
}

bool Scheduler::step(std::size_t choice) {
  const LockGuard lock(mutex_);
  for (std::size_t tried = 0; tried < busy_.size(); ++tried) {
    const std::shared_ptr<Queue> queue = busy_[((choice % busy_.size()) + tried) % busy_.size()];
    if (is_runnable(*queue)) {
      run_next(*queue);
      return true;
    }
  }
  return false;
}

void Scheduler::pause(std::chrono::nanoseconds duration) {
  const LockGuard lock(mutex_);
  advance_clock(duration);
  while (step(0)) {
  }
}

void Scheduler::advance_clock(std::chrono::nanoseconds duration) {
  const LockGuard lock(mutex_);
  now_ = now() + duration;
}

}  // namespace streampool::sim
