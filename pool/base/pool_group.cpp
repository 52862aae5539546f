#include "pool/base/pool_group.hpp"

namespace streampool::engine {

PoolGroup::Membership::Membership(PoolGroup& group, const TrimPool& pool)
    : group_(group), pool_(pool) {
  const LockGuard lock(group_.mutex_);
  group_.pools_.push_back(&pool_);
}

PoolGroup::Membership::~Membership() {
  const LockGuard lock(group_.mutex_);
  std::erase(group_.pools_, &pool_);
}

Trimmed PoolGroup::trim(std::size_t bytes, const TrimPool* except) {
  const ReaderGuard lock(mutex_);
  Trimmed total;
  for (const TrimPool* pool : pools_) {
    if (total.released_bytes >= bytes) break;
    if (pool != except) total += (*pool)(bytes - total.released_bytes);
  }
  return total;
}

}  // namespace streampool::engine
