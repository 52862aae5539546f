#include "backends/sim/queues.hpp"

#include <algorithm>
#include <utility>

#include "backends/sim/require.hpp"
#include "pool/failure.hpp"

namespace streampool::sim {
namespace {

using engine::EventHandle;
using engine::QueueHandle;

constexpr std::size_t kFirstHandle = 16;

}  // namespace

std::shared_ptr<Queues::Queue> Queues::make_queue() {
  auto queue = std::make_shared<Queue>();
  queue->identity = ++queue_count_;
  return queue;
}

std::shared_ptr<Queues::Queue>& Queues::find(QueueHandle queue) {
  if (queue == kPerThread) {
    std::shared_ptr<Queue>& own = by_thread_[std::this_thread::get_id()];
    if (own == nullptr) own = make_queue();
    return own;
  }
  const std::size_t index = static_cast<std::size_t>(queue) - kFirstHandle;
  if (index >= by_handle_.size() || by_handle_[index] == nullptr) {
    throw engine::Failure(engine::Failure::Cause::kInvalidArgument,
                          "the handle is not that of a live queue of this simulated device");
  }
  return by_handle_[index];
}

QueueHandle Queues::create_queue() {
  const std::lock_guard lock(mutex_);
  auto place = std::ranges::find(by_handle_, nullptr);
  if (place == by_handle_.end()) place = by_handle_.emplace(place);
  *place = make_queue();
  return QueueHandle{kFirstHandle + static_cast<std::size_t>(place - by_handle_.begin())};
}

void Queues::destroy_queue(QueueHandle queue) {
  const std::lock_guard lock(mutex_);
  find(queue).reset();
}

void Queues::check_queue(QueueHandle queue) {
  const std::lock_guard lock(mutex_);
  find(queue);
}

std::optional<std::uint64_t> Queues::identify(QueueHandle queue) {
  const std::lock_guard lock(mutex_);
  const Queue& found = *find(queue);
  return found.is_capturing ? std::nullopt : std::optional(found.identity);
}

void Queues::set_capturing(QueueHandle queue, bool is_capturing) {
  const std::lock_guard lock(mutex_);
  find(queue)->is_capturing = is_capturing;
}

void Queues::enqueue(QueueHandle queue, Item item) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Queue>& found = find(queue);
  if (found->items.empty()) busy_.push_back(found);
  found->items.push_back(std::move(item));
}

void Queues::submit(QueueHandle queue, std::function<void()> task) {
  enqueue(queue, {.task = std::move(task)});
}

void Queues::submit_gate(QueueHandle queue, std::function<bool()> is_open) {
  enqueue(queue, {.is_open = std::move(is_open)});
}

void Queues::wait(QueueHandle queue, EventHandle event) {
  const std::lock_guard lock(mutex_);
  if (!is_reached(find(event))) enqueue(queue, {.awaited = find(event)});
}

Queues::Point Queues::end_of(const std::shared_ptr<Queue>& queue) {
  return {queue, queue->done + queue->items.size()};
}

EventHandle Queues::store(Event event, EventHandle spare) {
  ++record_count_;
  if (spare == EventHandle::kNone) {
    events_.emplace(EventHandle{record_count_}, std::move(event));
    return EventHandle{record_count_};
  }
  find(spare) = std::move(event);
  return spare;
}

EventHandle Queues::record(QueueHandle queue, EventHandle spare) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Queue>& found = find(queue);
  require(!found->is_capturing, "an event was recorded on a capturing queue");
  return store(found->items.empty() ? Event{} : Event{end_of(found)}, spare);
}

EventHandle Queues::record_all(EventHandle spare) {
  const std::lock_guard lock(mutex_);
  Event event;
  for (const std::shared_ptr<Queue>& queue : busy_) event.push_back(end_of(queue));
  return store(std::move(event), spare);
}

std::uint64_t Queues::record_count() {
  const std::lock_guard lock(mutex_);
  return record_count_;
}

Queues::Event& Queues::find(EventHandle event) {
  const auto found = events_.find(event);
  require(found != events_.end(), "no such event");
  return found->second;
}

void Queues::destroy_event(EventHandle event) noexcept {
  const std::lock_guard lock(mutex_);
  events_.erase(event);
}

bool Queues::is_reached(const Event& event) {
  return std::ranges::all_of(
      event, [](const Point& point) { return point.queue->done >= point.position; });
}

bool Queues::is_finished(EventHandle event) {
  const std::lock_guard lock(mutex_);
  return is_reached(find(event));
}

bool Queues::can_go_on(const Queue& queue) {
  const Item& next = queue.items.front();
  return is_reached(next.awaited) && (!next.is_open || next.is_open());
}

void Queues::run_next(Queue& queue) {
  if (const std::function<void()> task = std::move(queue.items.front().task)) task();
  queue.items.pop_front();
  ++queue.done;
  if (queue.items.empty()) {
    std::erase_if(busy_, [&](const std::shared_ptr<Queue>& busy) { return busy.get() == &queue; });
  }
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the chain of waits, which cannot be a cycle.
void Queues::run_to(const Point& point) {
  Queue& queue = *point.queue;
  while (queue.done < point.position) {
    for (const Point& awaited : queue.items.front().awaited) run_to(awaited);
    require(can_go_on(queue), "the queue would never finish");
    run_next(queue);
  }
}

void Queues::synchronize(QueueHandle queue) {
  const std::lock_guard lock(mutex_);
  run_to(end_of(find(queue)));
}

bool Queues::step(std::size_t choice) {
  const std::lock_guard lock(mutex_);
  for (std::size_t tried = 0; tried < busy_.size(); ++tried) {
    const std::shared_ptr<Queue> queue = busy_[((choice % busy_.size()) + tried) % busy_.size()];
    if (can_go_on(*queue)) {
      run_next(*queue);
      return true;
    }
  }
  return false;
}

void Queues::pause(std::chrono::nanoseconds duration) {
  const std::lock_guard lock(mutex_);
  now_ = now() + duration;
  while (step(0)) {
  }
}

}  // namespace streampool::sim
