#include "backends/level_zero/residency.hpp"

#include <ranges>

#include "backends/extent_map.hpp"

namespace streampool::level_zero {

bool Residency::add_segment(const Device& owner, Extent segment) {
  const auto make_resident = [&](const Device* device) {
    return ze().make_resident.if_room(context_, device->handle, to_pointer(segment.address),
                                      segment.size);
  };
  if (!make_resident(&owner)) return false;
  const LockGuard lock(mutex_);
  OwnerState& state = by_owner_[&owner];
  for (const auto& [peer, count] : state.peers) {
    if (!make_resident(peer)) return false;
  }
  state.segments.emplace(segment.address, segment.size);
  return true;
}

void Residency::add_shared_segment(const Device& owner, Extent segment) {
  const LockGuard lock(mutex_);
  by_owner_[&owner].shared_segments.emplace(segment.address, segment.size);
}

void Residency::remove_segment(const Device& owner, Address segment) {
  const LockGuard lock(mutex_);
  OwnerState& state = by_owner_[&owner];
  state.segments.erase(segment);
  state.shared_segments.erase(segment);
}

void Residency::add_peer(const Device& owner, const Device& peer) {
  const LockGuard lock(mutex_);
  OwnerState& state = by_owner_[&owner];
  if (++state.peers[&peer] > 1) return;
  auto next = state.segments.begin();
  ScopeGuard adding([&] {
    state.peers.erase(&peer);
    std::for_each(state.segments.begin(), next, [&](const auto& segment) {
      evict_from_peer(context_, owner, std::views::keys(state.peers), peer,
                      {segment.first, segment.second});
    });
  });
  for (; next != state.segments.end(); ++next) {
    ze().make_resident(context_, peer.handle, to_pointer(next->first), next->second);
  }
  adding.dismiss();
}

void Residency::remove_peer(const Device& owner, const Device& peer, bool may_evict) {
  const LockGuard lock(mutex_);
  OwnerState& state = by_owner_[&owner];
  const auto entry = state.peers.find(&peer);
  if (entry == state.peers.end() || --entry->second > 0) return;
  state.peers.erase(entry);
  if (!may_evict) return;
  for (const auto& [address, size] : state.segments) {
    evict_from_peer(context_, owner, std::views::keys(state.peers), peer, {address, size});
  }
}

const Device* Residency::owner_out_of_reach(const Device& user, Address address) {
  const auto is_in = [&](const Segments& segments) {
    return extent_map::find(segments, address) != segments.end();
  };
  const bool reaches_all_shared =
      (user.access.sharedCrossDeviceAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW) != 0;
  const LockGuard lock(mutex_);
  for (const auto& [owner, state] : by_owner_) {
    if (owner == &user || state.peers.contains(&user)) continue;
    if (is_in(state.segments) || (!reaches_all_shared && is_in(state.shared_segments)))
      return owner;
  }
  return nullptr;
}

}  // namespace streampool::level_zero
