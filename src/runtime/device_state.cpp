#include "src/runtime/device_state.hpp"

#include <fmt/core.h>

namespace streampool::detail {

DeviceState::DeviceState(FamilyState& family, std::unique_ptr<engine::Backend> backend,
                         DeviceState* memory_home)
    : kind_(family.kind()),
      traits_(traits_of(kind_)),
      family_(family),
      memory_home_(memory_home != nullptr ? *memory_home : *this),
      engine_(std::move(backend), family.engine()),
      queues_(engine_.backend().queues()) {}

std::string DeviceState::label() {
  return fmt::format("{} device {} ({})", to_string(kind_), backend().ordinal(), backend().name());
}

std::shared_ptr<DeviceState> DeviceState::share() {
  const std::shared_ptr<FamilyState> family = family_.share();
  return {family, family != nullptr ? this : nullptr};
}

bool DeviceState::reaches(DeviceState& owner, MemoryKind kind) {
  if (&owner.family_ != &family_) return false;
  if (&owner.memory_home_ == &memory_home_ || is_host(kind)) return true;
  return owner.memory_home_.engine().has_peer(memory_home_.engine()) ||
         (is_shared(kind) && backend().capabilities(engine::Reach::kOthersShared).access);
}

std::size_t DeviceState::memory_size(MemoryKind kind) {
  engine::Backend& home = memory_home_.backend();
  engine::MemoryProvider* const memory = home.memory_of(to_engine(kind));
  // A kind that the device lacks is refused when the pool is made.
  return (memory != nullptr ? *memory : home.memory()).info().total_bytes;
}

void DeviceState::forget_queue(const QueueKey& queue) {
  const engine::LockGuard lock(mutex_);
  const auto known = queue_states_.find(queue);
  if (known != queue_states_.end() && known->second.expired()) queue_states_.erase(known);
}

}  // namespace streampool::detail
