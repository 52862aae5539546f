#include "src/runtime/family_state.hpp"

#include "pool/base/scope_guard.hpp"

namespace streampool::detail {

void FamilyState::add_member(engine::Device& device) {
  const engine::LockGuard lock(mutex_);
  members_.push_back(&device);
}

std::vector<engine::Device*> FamilyState::members() {
  const engine::LockGuard lock(mutex_);
  return members_;
}

void FamilyState::synchronize() {
  for (engine::Device* device : members()) await_whole_device(device->backend().queues());
}

void FamilyState::finish_fences() {
  for (engine::Device* device : members()) device->timelines().synchronize();
}

void FamilyState::announce_capture() {
  const engine::LockGuard lock(announcing_);
  const bool is_first = !engine_.is_capture_announced();
  engine_.count_announced_captures(1);
  if (!is_first) return;
  engine::ScopeGuard counting([&] { engine_.count_announced_captures(-1); });
  for (engine::Device* device : members()) device->timelines().prepare_for_capture();
  counting.dismiss();
}

void FamilyState::withdraw_capture() {
  const engine::LockGuard lock(announcing_);
  engine_.count_announced_captures(-1);
  if (engine_.is_capture_announced()) return;
  for (engine::Device* device : members()) device->timelines().catch_up_after_capture();
}

void await_whole_device(engine::QueueProvider& queues) {
  const engine::EventHandle event = queues.record_all(engine::EventHandle::kNone);
  const engine::ScopeGuard recording([&] { queues.destroy_event(event); });
  queues.await(event);
}

}  // namespace streampool::detail
