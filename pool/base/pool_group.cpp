#include "pool/base/pool_group.hpp"

#include <mutex>

namespace streampool::engine {

PoolGroup::Membership::Membership(PoolGroup& group, Member& member)
    : group_(group), member_(member) {
  const std::lock_guard lock(group_.mutex_);
  group_.members_.push_back(&member_);
}

PoolGroup::Membership::~Membership() {
  const std::lock_guard lock(group_.mutex_);
  std::erase(group_.members_, &member_);
}

Trimmed PoolGroup::trim(std::size_t bytes, const Member* except) {
  const std::shared_lock lock(mutex_);
  Trimmed total;
  for (Member* member : members_) {
    if (total.released_bytes >= bytes) break;
    if (member != except) total += member->trim(bytes - total.released_bytes);
  }
  return total;
}

}  // namespace streampool::engine
