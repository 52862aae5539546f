#include "src/sharing/import_cache.hpp"

#include <tuple>

#include "src/base/inherited.hpp"
#include "streampool/sharing.hpp"

namespace streampool {
namespace detail {

using sharing::Lease;
using sharing::Ticket;
using sharing::View;

std::shared_ptr<View> ImportCacheState::view_for(const Ticket& ticket) {
  if (!first_import_.claim()) reject_inherited("the import cache");
  // CUDA wants a segment closed before its exporter frees it, and nothing would tell of that.
  return ticket.layout.is_segment() ? View::open(ticket) : lease_for(ticket)->view_for(ticket);
}

std::shared_ptr<Lease> ImportCacheState::lease_for(const Ticket& ticket) {
  const Key key{ticket.exporter, ticket.backend, ticket.device};
  engine::LockGuard lock(mutex_);
  const auto found = leases_.find(key);
  if (found != leases_.end() && !found->second->has_ended()) return found->second;
  std::erase_if(leases_, [](const auto& entry) { return entry.second->has_ended(); });
  // An exporter that does not answer must not hold up imports from the others.
  lock.unlock();
  const auto lease = std::make_shared<Lease>(ticket);
  lock.lock();
  return leases_.try_emplace(key, lease).first->second;
}

}  // namespace detail

ImportCache::ImportCache() : state_(std::make_unique<detail::ImportCacheState>()) {}

ImportCache::~ImportCache() {
  if (state_->is_inherited()) std::ignore = state_.release();
}

}  // namespace streampool
