#include "backends/sim/queues.hpp"

#include <bit>
#include <utility>

namespace streampool::sim {
namespace {

/// A borrowed event's handle is its owner's with this bit set, so that a mix-up is refused.
constexpr std::uintptr_t kBorrowedBit = std::uintptr_t{1} << 63;

EventHandle original(EventHandle event) {
  return EventHandle{static_cast<std::uintptr_t>(event) & ~kBorrowedBit};
}

void require_own(EventHandle spare) {
  require(spare == original(spare), "a borrowed event was used as a spare");
}

}  // namespace

void Queues::synchronize(QueueHandle queue) {
  captures_.forbid_on(queue);
  scheduler_.synchronize({device_, queue});
}

void Queues::submit(QueueHandle queue, std::function<void()> task) {
  submit_command(queue, {}, std::move(task));
}

void Queues::submit_native(QueueHandle queue, const std::function<void()>& enqueue) {
  check_queue(queue);
  enqueue();
}

void Queues::submit_gate(QueueHandle queue, std::function<bool()> is_open) {
  scheduler_.submit({device_, queue}, {.is_open = std::move(is_open)});
}

void Queues::submit_command(QueueHandle queue, std::vector<Extent> uses,
                            std::function<void()> task) {
  if (captures_.submit(queue, task)) return;
  scheduler_.submit({device_, queue}, {.task = std::move(task), .uses = std::move(uses)});
}

std::optional<std::uint64_t> Queues::identify(QueueHandle queue) {
  if (captures_.is_capturing(queue)) return std::nullopt;
  return scheduler_.identify({device_, queue});
}

EventHandle Queues::record(QueueHandle queue, EventHandle spare) {
  require_own(spare);
  const EventHandle event = scheduler_.record({device_, queue}, spare);
  captures_.note_recorded(queue, event);
  ++record_count_;
  return event;
}

EventHandle Queues::record_all(EventHandle spare) {
  require_own(spare);
  captures_.forbid_any();
  if (blocks_to_record_all_) scheduler_.synchronize_all(device_);
  const EventHandle event = scheduler_.record_all(device_, spare);
  ++record_count_;
  return event;
}

void Queues::destroy_event(EventHandle event) noexcept { scheduler_.destroy_event(event); }

bool Queues::is_finished(EventHandle event) {
  captures_.forbid_on(original(event));
  return scheduler_.is_finished(original(event));
}

void Queues::await(EventHandle event) {
  captures_.forbid_on(original(event));
  scheduler_.await(original(event));
}

void* Queues::native_event(EventHandle event) { return std::bit_cast<void*>(original(event)); }

EventHandle Queues::borrow_event(void* native) {
  const EventHandle event{reinterpret_cast<std::uintptr_t>(native) | kBorrowedBit};
  is_finished(event);  // Throws if there is no such event.
  return event;
}

void Queues::wait(QueueHandle queue, EventHandle event) {
  if (!captures_.wait(queue, original(event))) scheduler_.wait({device_, queue}, original(event));
}

}  // namespace streampool::sim
