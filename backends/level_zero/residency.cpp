#include "backends/level_zero/residency.hpp"

#include <algorithm>
#include <ranges>

#include "backends/extent_map.hpp"

namespace streampool::level_zero {

bool Residency::add_block(const Device& owner, Extent block) {
  const auto make_resident = [&](const Device* device) {
    return ze().make_resident.if_room(context_, device->handle, to_pointer(block.address),
                                      block.size);
  };
  if (!make_resident(&owner)) return false;
  const LockGuard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  for (const auto& [peer, count] : holdings.peers) {
    if (!make_resident(peer)) return false;
  }
  holdings.blocks.emplace(block.address, block.size);
  return true;
}

void Residency::add_shared_block(const Device& owner, Extent block) {
  const LockGuard lock(mutex_);
  by_owner_[&owner].shared_blocks.emplace(block.address, block.size);
}

void Residency::remove_block(const Device& owner, Address block) {
  const LockGuard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  holdings.blocks.erase(block);
  holdings.shared_blocks.erase(block);
}

void Residency::add_peer(const Device& owner, const Device& peer) {
  const LockGuard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  if (++holdings.peers[&peer] > 1) return;
  auto next = holdings.blocks.begin();
  ScopeGuard adding([&] {
    holdings.peers.erase(&peer);
    std::for_each(holdings.blocks.begin(), next, [&](const auto& block) {
      evict_from_peer(context_, owner, std::views::keys(holdings.peers), peer,
                      {block.first, block.second});
    });
  });
  for (; next != holdings.blocks.end(); ++next) {
    ze().make_resident(context_, peer.handle, to_pointer(next->first), next->second);
  }
  adding.dismiss();
}

void Residency::remove_peer(const Device& owner, const Device& peer, bool may_evict) {
  const LockGuard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  const auto entry = holdings.peers.find(&peer);
  if (entry == holdings.peers.end() || --entry->second > 0) return;
  holdings.peers.erase(entry);
  if (!may_evict) return;
  for (const auto& [address, size] : holdings.blocks) {
    evict_from_peer(context_, owner, std::views::keys(holdings.peers), peer, {address, size});
  }
}

const Device* Residency::owner_out_of_reach(const Device& user, Address address) {
  const auto is_in = [&](const Blocks& blocks) {
    return extent_map::find(blocks, address) != blocks.end();
  };
  const bool reaches_all_shared =
      (user.access.sharedCrossDeviceAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW) != 0;
  const LockGuard lock(mutex_);
  for (const auto& [owner, holdings] : by_owner_) {
    if (owner == &user || holdings.peers.contains(&user)) continue;
    if (is_in(holdings.blocks) || (!reaches_all_shared && is_in(holdings.shared_blocks)))
      return owner;
  }
  return nullptr;
}

}  // namespace streampool::level_zero
