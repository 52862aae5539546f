#include "streampool/queue.hpp"

#include <bit>
#include <memory>
#include <utility>

#include "pool/undo.hpp"
#include "src/errors.hpp"
#include "src/state.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::DeviceState;
using detail::publicly;
using detail::QueueState;

std::shared_ptr<QueueState> create(const std::shared_ptr<DeviceState>& device) {
  const engine::QueueHandle handle = device->queues().create_queue();
  engine::Undo creating([&] { device->queues().destroy_queue(handle); });
  std::shared_ptr<QueueState> state = device->share_queue(
      handle, [&] { return std::make_shared<QueueState>(device, handle, true); });
  creating.keep();
  return state;
}

}  // namespace

Queue::Queue(const Device& device)
    : state_(publicly([&] { return create(Access::state(device)); })) {}

Queue Queue::wrap(const Device& device, void* native_queue) {
  const std::shared_ptr<DeviceState>& state = Access::state(device);
  const auto handle = state->queues().canonical(std::bit_cast<engine::QueueHandle>(native_queue));
  return Queue(publicly([&] {
    state->queues().check_queue(handle);
    return state->share_queue(handle,
                              [&] { return std::make_shared<QueueState>(state, handle, false); });
  }));
}

Device Queue::device() const { return Access::handle<Device>(state_->device()); }

void* Queue::native() const noexcept { return std::bit_cast<void*>(state_->handle()); }

void Queue::submit(std::function<void()> task) const {
  if (!task) throw Error(ErrorCode::invalid_argument, "the task is empty");
  publicly([&] { state_->device()->queues().submit(state_->handle(), std::move(task)); });
}

void Queue::wait(const Queue& other) const {
  if (other.state_->device() != state_->device()) detail::reject_other_device();
  engine::QueueProvider& queues = state_->device()->queues();
  publicly([&] {
    // A pool's waits must stay on events that frees recorded, so this takes one of its own.
    const engine::EventHandle event =
        queues.record(other.state_->handle(), engine::EventHandle::kNone);
    const engine::Undo recording([&] { queues.destroy_event(event); });
    queues.wait(state_->handle(), event);
  });
}

void Queue::synchronize() const {
  publicly([&] {
    state_->with_timeline([](engine::Timeline& timeline) { timeline.synchronize(); });
    state_->device()->engine().release_excess();
  });
}

}  // namespace streampool
