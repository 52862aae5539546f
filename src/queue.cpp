#include "streampool/queue.hpp"

#include <bit>
#include <memory>
#include <string>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "src/access.hpp"
#include "src/errors.hpp"
#include "src/pool_manager.hpp"
#include "src/queue_state.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::DeviceState;
using detail::QueueState;
using detail::translate_errors;

std::shared_ptr<QueueState> create(const std::shared_ptr<DeviceState>& device) {
  const engine::QueueHandle handle = device->queues().create_queue();
  engine::ScopeGuard creating([&] { device->queues().destroy_queue(handle); });
  std::shared_ptr<QueueState> state = device->share_queue({handle}, [&] {
    return detail::make_state<QueueState>(device, detail::QueueKey{handle},
                                          QueueState::QueueKind::kOwned);
  });
  creating.dismiss();
  return state;
}

/// The stream may be destroyed first, and its handle come back as another's.
detail::QueueKey framework_key(engine::Backend& backend, engine::QueueHandle handle,
                               std::string_view framework) {
  detail::QueueKey key{.handle = handle, .framework = std::string(framework)};
  key.identity = backend.queues().identify(handle);
  if (!key.identity && backend.captures() != nullptr) {
    key.capture = backend.captures()->capture_of(handle);
  }
  return key;
}

}  // namespace

Queue::Queue(const Device& device)
    : state_(translate_errors([&] { return create(Access::state(device)); })) {}

Queue Queue::wrap(const Device& device, void* native_queue) {
  const std::shared_ptr<DeviceState>& state = Access::state(device);
  const auto handle = state->queues().canonical(std::bit_cast<engine::QueueHandle>(native_queue));
  return Queue(translate_errors([&] {
    state->queues().check_queue(handle);
    // A capture that is under way may not have been announced.
    const bool is_capturing =
        state->backend().captures() != nullptr && !state->queues().identify(handle);
    const auto make = [&](QueueState::QueueKind tie) {
      return detail::make_state<QueueState>(state, detail::QueueKey{handle}, tie);
    };
    return is_capturing && !state->family().engine().is_capture_announced()
               ? make(QueueState::QueueKind::kRaw)
               : state->share_queue({handle},
                                    [&] { return make(QueueState::QueueKind::kBorrowed); });
  }));
}

Queue Queue::wrap_for_framework(const Device& device, void* native_queue,
                                std::string_view framework) {
  const std::shared_ptr<DeviceState>& state = Access::state(device);
  const auto handle = state->queues().canonical(std::bit_cast<engine::QueueHandle>(native_queue));
  return Queue(translate_errors([&] {
    state->queues().check_queue(handle);
    const detail::QueueKey key = framework_key(state->backend(), handle, framework);
    return state->share_queue(key, [&] {
      return detail::make_state<QueueState>(state, key, QueueState::QueueKind::kFramework);
    });
  }));
}

Device Queue::device() const { return Access::handle<Device>(state_->device()); }

void* Queue::native() const noexcept { return std::bit_cast<void*>(state_->handle()); }

void Queue::submit(std::function<void()> task) const {
  if (!task) detail::reject_argument("the task is empty");
  translate_errors([&] { state_->device()->queues().submit(state_->handle(), std::move(task)); });
}

void Queue::submit_native(const std::function<void(void*)>& enqueue) const {
  if (!enqueue) detail::reject_argument("the function is empty");
  translate_errors([&] {
    state_->device()->queues().submit_native(state_->handle(), [&] { enqueue(native()); });
  });
}

Event Queue::record() const {
  return Access::handle<Event>(
      translate_errors([&] { return detail::make_state<detail::EventState>(*state_); }));
}

void Queue::wait(const Event& event) const {
  const detail::EventState& awaited = *Access::state(event);
  translate_errors([&] {
    detail::check_can_wait(*state_->device(), awaited);
    state_->device()->queues().wait(state_->handle(), awaited.handle());
    state_->with_timeline([&](engine::Timeline& timeline) { timeline.learn(awaited.history()); },
                          [](engine::CapturingQueue /*queue*/) {});
  });
}

void Queue::synchronize() const {
  translate_errors([&] {
    state_->with_timeline([](engine::Timeline& timeline) { timeline.synchronize(); },
                          [](engine::CapturingQueue /*queue*/) {
                            detail::reject_argument("a capturing queue cannot be synchronized");
                          });
    detail::PoolManager::instance().release_excess(*state_->device());
  });
}

}  // namespace streampool
