#include "pool/device.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace streampool::engine {

Device::Device(std::unique_ptr<Backend> backend)
    : backend_(std::move(backend)), timelines_(backend_->queues()) {}

Pool& Device::open_pool(const Settings& settings) {
  reap_closed_pools();
  auto pool = std::make_shared<Pool>(
      *backend_, timelines_, settings,
      [this](const Supply& asker, std::size_t bytes) { return trim_other_pools(asker, bytes); });
  const std::lock_guard lock(mutex_);
  members_.push_back({pool});
  return *pool;
}

void Device::close_pool(Pool& pool) {
  {
    const std::lock_guard lock(mutex_);
    for (Member& member : members_) member.is_closed |= member.pool.get() == &pool;
    has_closed_pools_ = true;
  }
  reap_closed_pools();
}

void Device::reap_closed_pools() {
  if (!has_closed_pools_) return;
  for (const Member& member : members()) {
    if (member.is_closed) member.pool->supply().trim(kUnlimited);
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(members_, [](const Member& member) {
    return member.is_closed && member.pool->stats().reserved_bytes == 0;
  });
  has_closed_pools_ = std::ranges::any_of(members_, &Member::is_closed);
}

void Device::await_closed_pools() {
  constexpr std::chrono::milliseconds kPause(1);
  for (const Member& member : members()) {
    if (!member.is_closed) continue;
    for (auto left = member.pool->settings().max_wait;
         member.pool->supply().trim(kUnlimited).pending_bytes != 0 && left.count() > 0;
         left -= kPause) {
      backend_->queues().pause(kPause);
    }
  }
}

// A copy, so that no lock is held across the driver calls of a trim.
std::vector<Device::Member> Device::members() {
  const std::lock_guard lock(mutex_);
  return members_;
}

Trimmed Device::trim_other_pools(const Supply& asker, std::size_t bytes) {
  Trimmed total;
  for (const Member& member : members()) {
    if (total.released_bytes >= bytes) break;
    if (&member.pool->supply() == &asker) continue;
    const Trimmed trimmed = member.pool->supply().trim(bytes - total.released_bytes);
    total.released_bytes += trimmed.released_bytes;
    total.pending_bytes += trimmed.pending_bytes;
  }
  return total;
}

}  // namespace streampool::engine
