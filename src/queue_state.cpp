#include "src/queue_state.hpp"

#include <fmt/core.h>

#include "pool/undo.hpp"
#include "src/errors.hpp"

namespace streampool::detail {

QueueState::QueueState(std::shared_ptr<DeviceState> device, engine::QueueHandle handle, Tie tie)
    : device_(std::move(device)), handle_(handle), is_owned_(tie == Tie::kOwned) {
  engine::QueueProvider& queues = device_->queues();
  if (!is_owned_) queues.borrow_queue(handle);
  engine::Undo borrowing([&] {
    if (!is_owned_) queues.return_queue(handle);
  });
  if (tie != Tie::kRaw && !queues.is_per_thread(handle)) {
    timeline_ = &device_->engine().timelines().promise(handle);
    if (!timeline_->is_eager()) warm_slot_ = timeline_->slot();
  }
  borrowing.keep();
}

QueueState::~QueueState() {
  logging_failure("dropping a queue", [&] {
    device_->forget_queue(handle_);
    if (timeline_ != nullptr) device_->engine().timelines().withdraw(*timeline_, is_owned_);
  });
  logging_failure("dropping a queue", [&] {
    is_owned_ ? device_->queues().destroy_queue(handle_) : device_->queues().return_queue(handle_);
  });
}

// Pools wait only on events that frees recorded, so this is one of its own.
EventState::EventState(const QueueState& queue)
    : device_(queue.device()),
      history_(queue.with_timeline([](engine::Timeline& timeline) { return timeline.history(); },
                                   [this](engine::CapturingQueue /*queue*/) {
                                     is_captured_ = true;
                                     return engine::StampSet();
                                   })),
      handle_(device_->queues().record(queue.handle(), engine::EventHandle::kNone)) {}

EventState::EventState(std::shared_ptr<DeviceState> device, void* native)
    : device_(std::move(device)),
      borrowed_(native),
      handle_(device_->queues().borrow_event(native)) {
  if (handle_ == engine::EventHandle::kNone) {
    throw Error(ErrorCode::unsupported, fmt::format("the {} backend has no native events to wrap",
                                                    to_string(device_->kind())));
  }
}

EventState::~EventState() {
  borrowed_ != nullptr ? device_->queues().return_event(handle_)
                       : device_->queues().destroy_event(handle_);
}

void* EventState::native() const {
  return borrowed_ != nullptr ? borrowed_ : device_->queues().native_event(handle_);
}

void check_can_wait(DeviceState& device, const EventState& event) {
  if (&event.device()->family() != &device.family()) {
    reject_argument(fmt::format(
        "the event belongs to another device or context: a queue of {} cannot wait for one of {}",
        device.label(), event.device()->label()));
  }
}

}  // namespace streampool::detail
