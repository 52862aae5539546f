#include "src/runtime/queue_state.hpp"

#include "pool/base/scope_guard.hpp"
#include "src/base/errors.hpp"

namespace streampool::detail {

QueueState::QueueState(std::shared_ptr<DeviceState> device, QueueKey key, QueueKind kind)
    : device_(std::move(device)), kind_(kind), key_(std::move(key)) {
  engine::QueueProvider& queues = device_->queues();
  engine::TimelineTable& timelines = device_->engine().timelines();
  if (kind != QueueKind::kOwned) queues.borrow_queue(handle());
  engine::ScopeGuard borrowing([&] {
    if (kind != QueueKind::kOwned) queues.return_queue(handle());
  });
  if (kind == QueueKind::kFramework) {
    const bool is_legacy_stream = handle() == queues.canonical({});
    can_capture_ = device_->backend().captures() != nullptr && !is_legacy_stream;
    timeline_ = &timelines.add_framework(handle());
  } else if (kind != QueueKind::kRaw && !queues.is_per_thread(handle())) {
    timeline_ = &timelines.promise(handle());
  }
  if (timeline_ != nullptr && !timeline_->has_event_per_free() && !can_capture_) {
    warm_slot_ = timeline_->slot();
  }
  borrowing.dismiss();
}

std::shared_ptr<QueueState> QueueState::share(const std::shared_ptr<DeviceState>& device,
                                              const QueueKey& key, QueueKind kind) {
  return device->share_queue<QueueState>(key,
                                         [&] { return make_state<QueueState>(device, key, kind); });
}

QueueState::~QueueState() {
  const bool is_owned = kind_ == QueueKind::kOwned;
  logging_failure("dropping a queue", [&] {
    device_->forget_queue(key_);
    if (timeline_ == nullptr) return;
    engine::TimelineTable& timelines = device_->engine().timelines();
    kind_ == QueueKind::kFramework ? timelines.withdraw_framework(*timeline_)
                                   : timelines.withdraw(*timeline_, is_owned);
  });
  logging_failure("dropping a queue", [&] {
    is_owned ? device_->queues().destroy_queue(handle()) : device_->queues().return_queue(handle());
  });
}

// Pools wait only on events that frees recorded, so this is one of its own.
EventState::EventState(std::shared_ptr<DeviceState> device, const ResolvedQueue& queue)
    : device_(std::move(device)),
      is_captured_(queue.is_capturing),
      history_(is_captured_ ? engine::FenceSet() : queue.timeline.history()),
      handle_(device_->queues().record(queue.handle, engine::EventHandle::kNone)) {}

EventState::EventState(std::shared_ptr<DeviceState> device, void* native)
    : device_(std::move(device)),
      borrowed_(native),
      handle_(device_->queues().borrow_event(native)) {
  if (handle_ == engine::EventHandle::kNone) {
    reject_unsupported("the {} backend has no native events to wrap", to_string(device_->kind()));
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
    reject_argument(
        "the event belongs to another device or context: a queue of {} cannot wait for one of {}",
        device.label(), event.device()->label());
  }
}

}  // namespace streampool::detail
