#include "pool/device.hpp"

#include <algorithm>
#include <utility>

#include "pool/patience.hpp"

namespace streampool::engine {

Device::Device(std::unique_ptr<Backend> backend)
    : backend_(std::move(backend)), timelines_(backend_->queues()) {}

Pool* Device::open_pool(const Settings& settings, std::shared_ptr<Budget> budget) {
  reap_closed_pools();
  const auto pool = std::make_shared<Pool>(
      Surroundings{*backend_, timelines_, group_, std::move(budget)}, settings);
  if (settings.initial_size != 0 && !pool->supply().take_initial_size()) return nullptr;
  const std::lock_guard lock(mutex_);
  members_.push_back({pool});
  return pool.get();
}

void Device::close_pool(Pool& pool) {
  pool.set_out_of_memory_handler({});
  {
    const std::lock_guard lock(mutex_);
    for (Member& member : members_) member.is_closed |= member.pool.get() == &pool;
  }
  reap_closed_pools();
}

void Device::release_excess() {
  for (const auto& [pool, is_closed] : members()) {
    const Quota& quota = pool->supply().quota();
    pool->supply().trim(std::max(less_or_zero(quota.reserved(), pool->settings().release_threshold),
                                 quota.excess()));
  }
  reap_closed_pools();
}

void Device::await_closed_pools() {
  for (const auto& [pool, is_closed] : members()) {
    Patience patience(backend_->queues(), pool->settings().max_wait);
    while (is_closed && pool->supply().trim(kUnlimited).pending_bytes != 0 && patience.pause()) {
    }
  }
}

void Device::reap_closed_pools() {
  // The copy also keeps the pools alive until the lock is let go.
  const std::vector<Member> all = members();
  for (const auto& [pool, is_closed] : all) {
    if (is_closed) pool->supply().trim(kUnlimited);
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(members_, [](const Member& member) {
    return member.is_closed && member.pool->supply().quota().reserved() == 0;
  });
}

// A copy, so that no lock is held across the driver calls of a trim.
std::vector<Device::Member> Device::members() {
  const std::lock_guard lock(mutex_);
  return members_;
}

}  // namespace streampool::engine
