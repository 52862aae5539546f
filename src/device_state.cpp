#include "src/device_state.hpp"

#include <fmt/core.h>

#include "pool/base/scope_guard.hpp"
#include "src/errors.hpp"
#include "src/pool_manager.hpp"

namespace streampool::detail {

DeviceState::DeviceState(FamilyState& family, std::unique_ptr<engine::Backend> backend,
                         DeviceState* twin)
    : kind_(family.kind()),
      family_(family),
      memory_home_(twin != nullptr ? twin->memory_home() : *this),
      engine_(std::move(backend), family.engine()) {}

std::string DeviceState::label() {
  return fmt::format("{} device {} ({})", to_string(kind_), backend().ordinal(), backend().name());
}

std::shared_ptr<DeviceState> DeviceState::share() {
  const std::shared_ptr<FamilyState> family = family_.share();
  return {family, family != nullptr ? this : nullptr};
}

const std::vector<DeviceState*>& DeviceState::sub_devices() {
  check_is_own();
  const std::lock_guard lock(mutex_);
  for (auto index = static_cast<int>(sub_devices_.size()); index < backend().sub_device_count();
       ++index) {
    sub_devices_.push_back(&family_.add(backend().open_sub_device(index), this));
  }
  return sub_devices_;
}

bool DeviceState::reaches(DeviceState& owner, MemoryKind kind) {
  if (&owner.family_ != &family_) return false;
  if (&owner.memory_home_ == &memory_home_ || is_host(kind)) return true;
  return owner.memory_home_.engine().has_peer(memory_home_.engine()) ||
         (is_shared(kind) && backend().capabilities(engine::Reach::kOthersShared).access);
}

ManagedPool& DeviceState::default_pool(MemoryKind kind) {
  std::atomic<ManagedPool*>& known = default_pools_[static_cast<std::size_t>(to_engine(kind))];
  if (known.load(std::memory_order_acquire) == nullptr) {
    known = &PoolManager::instance().standing_pool(PoolDescriptor::Owner::kDefault, *this, kind);
  }
  return *known.load(std::memory_order_acquire);
}

void DeviceState::forget_queue(const QueueKey& queue) {
  const std::lock_guard lock(mutex_);
  const auto known = queue_states_.find(queue);
  if (known != queue_states_.end() && known->second.expired()) queue_states_.erase(known);
}

std::shared_ptr<FamilyState> FamilyState::open(Backend kind) {
  auto being = std::make_shared<FamilyState>(kind);
  FamilyState& family = *being;
  // It lets go by itself, since a deleter lasts as long as `in_use_` does.
  std::shared_ptr<FamilyState> in_use(&family, [being](FamilyState* ended) mutable {
    if (ended->engine().is_inherited()) return;
    logging_failure("dropping a device", [&] { PoolManager::instance().close_all(*ended); });
    logging_failure("dropping a device's imports", [&] { ended->imports().release_all(); });
    being.reset();
  });
  family.in_use_ = in_use;
  return in_use;
}

FamilyState::~FamilyState() {
  while (!devices_.empty()) devices_.pop_back();  // Sub-devices go before their parents.
}

DeviceState& FamilyState::add(std::unique_ptr<engine::Backend> backend, DeviceState* parent) {
  const std::uintptr_t memory = backend->memory_id();
  DeviceState* const twin =
      parent != nullptr && parent->backend().memory_id() == memory ? parent : nullptr;
  const std::lock_guard lock(mutex_);
  for (const std::unique_ptr<DeviceState>& known : devices_) {
    if (twin == nullptr && known->backend().memory_id() == memory) return *known;
  }
  return *devices_.emplace_back(std::make_unique<DeviceState>(*this, std::move(backend), twin));
}

std::vector<DeviceState*> FamilyState::devices() {
  const std::lock_guard lock(mutex_);
  std::vector<DeviceState*> devices;
  devices.reserve(devices_.size());
  for (const std::unique_ptr<DeviceState>& device : devices_) devices.push_back(device.get());
  return devices;
}

void FamilyState::synchronize() {
  for (DeviceState* device : devices()) await_whole_device(device->queues());
}

void FamilyState::announce_capture() {
  const std::lock_guard lock(announcing_);
  const bool is_first = !engine_.is_capture_announced();
  engine_.count_announced_captures(1);
  if (!is_first) return;
  engine::ScopeGuard counting([&] { engine_.count_announced_captures(-1); });
  for (DeviceState* device : devices()) device->engine().timelines().prepare_for_capture();
  counting.dismiss();
}

void FamilyState::withdraw_capture() {
  const std::lock_guard lock(announcing_);
  engine_.count_announced_captures(-1);
  if (engine_.is_capture_announced()) return;
  for (DeviceState* device : devices()) device->engine().timelines().catch_up_after_capture();
}

void await_whole_device(engine::QueueProvider& queues) {
  const engine::EventHandle event = queues.record_all(engine::EventHandle::kNone);
  const engine::ScopeGuard recording([&] { queues.destroy_event(event); });
  queues.await(event);
}

}  // namespace streampool::detail
