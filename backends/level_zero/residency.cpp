#include "backends/level_zero/residency.hpp"

#include <algorithm>
#include <ranges>

#include "backends/extent_map.hpp"

namespace streampool::level_zero {
namespace {

ze_result_t try_make_resident(ze_context_handle_t context, const Device& device, Extent memory) {
  const ze_result_t result =
      ze().make_resident.attempt(context, device.handle, to_pointer(memory.address), memory.size);
  return means_missing(result) ? ZE_RESULT_SUCCESS : result;
}

/// Intel's drivers of version 1.3 may know no memory of a peer until a command names it.
ze_result_t try_make_resident_on_peer(ze_context_handle_t context, const Device& peer,
                                      Extent memory) {
  const ze_result_t result = try_make_resident(context, peer, memory);
  const bool is_left_to_commands =
      result == ZE_RESULT_ERROR_INVALID_ARGUMENT && !peer.driver.has_version(1, 4);
  return is_left_to_commands ? ZE_RESULT_SUCCESS : result;
}

bool had_room(ze_result_t result) {
  if (means_no_room(result)) return false;
  ze().make_resident.check(result);
  return true;
}

}  // namespace

bool make_resident(ze_context_handle_t context, const Device& device, Extent memory) {
  return had_room(try_make_resident(context, device, memory));
}

bool Residency::add_segment(const Device& owner, Extent segment) {
  if (!make_resident(context_, owner, segment)) return false;
  const LockGuard lock(mutex_);
  OwnerState& state = by_owner_[&owner];
  for (const auto& [peer, count] : state.peers) {
    if (!had_room(try_make_resident_on_peer(context_, *peer, segment))) return false;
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
    engine::assume_held(mutex_);
    state.peers.erase(&peer);
    for (const auto& [address, size] : std::ranges::subrange(state.segments.begin(), next)) {
      evict(owner, peer, {address, size});
    }
  });
  for (; next != state.segments.end(); ++next) {
    ze().make_resident.check(
        try_make_resident_on_peer(context_, peer, {next->first, next->second}));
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
  for (const auto& [address, size] : state.segments) evict(owner, peer, {address, size});
}

void Residency::evict(const Device& owner, const Device& peer, Extent segment) noexcept {
  const auto shares_root = [&](const Device* device) { return device->ordinal == peer.ordinal; };
  const auto peers = std::views::keys(by_owner_.find(&owner)->second.peers);
  if (shares_root(&owner) || std::ranges::any_of(peers, shares_root)) return;
  ze().evict.attempt(context_, peer.handle, to_pointer(segment.address), segment.size);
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
