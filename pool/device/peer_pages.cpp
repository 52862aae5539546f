#include "pool/device/peer_pages.hpp"

#include <algorithm>
#include <atomic>

#include "pool/base/address_map.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::engine {

bool PeerPages::add_peer(PageProvider& peer) {
  const LockGuard lock(mutex_);
  if (std::ranges::count(peers_, &peer) != 0) return true;
  peers_.reserve(peers_.size() + 1);
  auto next = mappings_.cbegin();
  ScopeGuard granting([&] {
    assume_held(mutex_);
    revoke(peer, next);
  });
  for (; next != mappings_.end(); ++next) {
    const Mapping& mapping = next->second;
    if (mapping.access == Access::kNone) continue;
    if (!peer.set_access({next->first, mapping.size}, mapping.access)) return false;
  }
  granting.dismiss();
  peers_.push_back(&peer);
  return true;
}

void PeerPages::remove_peer(PageProvider& peer) {
  const LockGuard lock(mutex_);
  revoke(peer, mappings_.end());
  std::erase(peers_, &peer);
}

void PeerPages::revoke(PageProvider& peer, Mappings::const_iterator end) {
  for (auto next = mappings_.cbegin(); next != end; ++next) {
    if (next->second.access != Access::kNone) {
      peer.set_access({next->first, next->second.size}, Access::kNone);
    }
  }
}

std::optional<PeerPages::Run> PeerPages::run_under(Extent memory) {
  const LockGuard lock(mutex_);
  auto next = at_or_before(mappings_, memory.address);
  if (next == mappings_.end()) return std::nullopt;
  Run run{{next->first, 0}};
  for (; run.span.end() < memory.end(); ++next) {
    if (next == mappings_.end() || next->first != run.span.end()) return std::nullopt;
    run.span.size += next->second.size;
    run.generation = std::max(run.generation, next->second.number);
  }
  return run;
}

bool PeerPages::visit_mapping(Address address,
                              const std::function<void(PageHandle, std::size_t)>& visit) {
  const LockGuard lock(mutex_);
  const auto found = mappings_.find(address);
  if (found == mappings_.end()) return false;
  visit(found->second.page, found->second.size);
  return true;
}

bool PeerPages::map(Extent where, PageHandle page, std::size_t offset) {
  static constinit std::atomic<std::uint64_t> count{0};
  // Made first, so that nothing can throw once the mapping exists.
  Mappings entry{{where.address, {where.size, page, ++count}}};
  if (!own_.map(where, page, offset)) return false;
  const LockGuard lock(mutex_);
  mappings_.merge(entry);
  return true;
}

void PeerPages::unmap(Extent mappings) {
  LockGuard lock(mutex_);
  own_.unmap(mappings);
  mappings_.erase(mappings_.lower_bound(mappings.address), mappings_.lower_bound(mappings.end()));
  lock.unlock();
  if (const auto listener = unmap_listener.load()) listener(mappings);
}

bool PeerPages::set_access(Extent mappings, Access access) {
  const LockGuard lock(mutex_);
  const auto first = mappings_.find(mappings.address);
  // Another device's mappings are none of this one's peers' business.
  if (first == mappings_.end()) return own_.set_access(mappings, access);

  const Access before = first->second.access;
  std::size_t told = 0;
  ScopeGuard telling([&] {
    assume_held(mutex_);
    while (told > 0) peers_[--told]->set_access(mappings, before);
  });
  for (; told < peers_.size(); ++told) {
    if (!peers_[told]->set_access(mappings, access)) return false;
  }
  if (!own_.set_access(mappings, access)) return false;
  telling.dismiss();
  std::for_each(first, mappings_.lower_bound(mappings.end()),
                [&](Mappings::value_type& mapping) { mapping.second.access = access; });
  return true;
}

}  // namespace streampool::engine
