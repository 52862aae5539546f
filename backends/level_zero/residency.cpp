#include "backends/level_zero/residency.hpp"

#include <algorithm>
#include <iterator>

#include "pool/undo.hpp"

namespace streampool::level_zero {

using engine::Address;
using engine::Extent;

void evict_from_peer(ze_context_handle_t context, const Device& owner, const Device& peer,
                     Extent memory) noexcept {
  if (peer.ordinal == owner.ordinal) return;
  ze().evict.attempt(context, peer.handle, to_pointer(memory.address), memory.size);
}

bool Residency::add_block(const Device& owner, Extent block) {
  const auto make_resident = [&](const Device* device) {
    return ze().make_resident.if_room(context_, device->handle, to_pointer(block.address),
                                      block.size);
  };
  if (!make_resident(&owner)) return false;
  const std::lock_guard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  for (const auto& [peer, count] : holdings.peers) {
    if (!make_resident(peer)) return false;
  }
  holdings.blocks.emplace(block.address, block.size);
  return true;
}

void Residency::remove_block(const Device& owner, Address block) {
  const std::lock_guard lock(mutex_);
  by_owner_[&owner].blocks.erase(block);
}

void Residency::add_peer(const Device& owner, const Device& peer) {
  const std::lock_guard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  if (++holdings.peers[&peer] > 1) return;
  auto next = holdings.blocks.begin();
  engine::Undo adding([&] {
    holdings.peers.erase(&peer);
    std::for_each(holdings.blocks.begin(), next, [&](const auto& block) {
      evict_from_peer(context_, owner, peer, {block.first, block.second});
    });
  });
  for (; next != holdings.blocks.end(); ++next) {
    ze().make_resident(context_, peer.handle, to_pointer(next->first), next->second);
  }
  adding.keep();
}

void Residency::remove_peer(const Device& owner, const Device& peer) {
  const std::lock_guard lock(mutex_);
  Holdings& holdings = by_owner_[&owner];
  const auto entry = holdings.peers.find(&peer);
  if (entry == holdings.peers.end() || --entry->second > 0) return;
  holdings.peers.erase(entry);
  for (const auto& [address, size] : holdings.blocks) {
    evict_from_peer(context_, owner, peer, {address, size});
  }
}

const Device* Residency::owner_out_of_reach(const Device& user, Address address) {
  const std::lock_guard lock(mutex_);
  for (const auto& [owner, holdings] : by_owner_) {
    if (owner == &user || holdings.peers.contains(&user)) continue;
    const auto above = holdings.blocks.upper_bound(address);
    if (above == holdings.blocks.begin()) continue;
    if (const auto& [start, size] = *std::prev(above); address < start + size) return owner;
  }
  return nullptr;
}

}  // namespace streampool::level_zero
