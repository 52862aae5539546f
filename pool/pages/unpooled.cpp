#include "pool/pages/unpooled.hpp"

#include <iterator>
#include <utility>

#include "pool/base/scope_guard.hpp"

namespace streampool::engine {

Unpooled::~Unpooled() {
  for (const Entries* entries : {&live_, &retired_}) {
    for (const auto& [address, entry] : *entries) {
      RegionMap::remove(entry.allocation.address, owner_);
    }
  }
}

Block* Unpooled::allocate(Layout layout) {
  const std::size_t size = memory_.padded(layout.size, layout.alignment);
  if (!quota_.prepare_to_grow(size) || !quota_.try_charge(size)) return nullptr;
  ScopeGuard charging([&] { quota_.refund(size); });
  ++driver_calls_;
  const std::optional<Address> start = memory_.allocate(size);
  if (!start) {
    quota_.note_driver_refusal();
    return nullptr;
  }
  const Extent allocation{*start, size};
  ScopeGuard allocating([&] {
    RegionMap::remove(allocation.address, owner_);
    memory_.deallocate(allocation);
  });
  RegionMap::add(allocation, owner_);
  Entry entry{.block = {.address = round_up(*start, layout.alignment), .size = layout.size},
              .allocation = allocation};
  entry.block.owner = &owner_;
  const std::lock_guard lock(mutex_);
  Block& block = live_.emplace(entry.block.address, entry).first->second.block;
  allocating.dismiss();
  charging.dismiss();
  quota_.note_growth();
  return &block;
}

Block* Unpooled::find(Address address) {
  const std::lock_guard lock(mutex_);
  const auto above = live_.upper_bound(address);
  if (above == live_.begin()) return nullptr;
  Block& block = std::prev(above)->second.block;
  return address - block.address < block.size ? &block : nullptr;
}

void Unpooled::retire(Block& block, FenceSet fences) {
  const std::lock_guard lock(mutex_);
  Entries::node_type node = live_.extract(block.address);
  node.mapped().fences = std::move(fences);
  pending_bytes_ += node.mapped().allocation.size;
  retired_.insert(std::move(node));
}

void Unpooled::for_each_live(const std::function<void(const Block&, Extent)>& visit) {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, entry] : live_) {
    if (entry.block.is_live) visit(entry.block, entry.allocation);
  }
}

void Unpooled::for_each_retired(const std::function<void(Extent, Fence)>& visit) {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, entry] : retired_) {
    visit(entry.allocation, entry.fences.any_unfinished());
  }
}

void Unpooled::poll_retired() {
  FenceSet awaited;
  std::unique_lock lock(mutex_);
  for (const auto& [address, entry] : retired_) {
    for (const Fence fence : entry.fences) awaited.add(fence);
  }
  lock.unlock();
  for (const Fence fence : awaited) {
    fence.timeline->close_late(fence.epoch, DeviceEvent::kNeeded);
    fence.timeline->poll();
  }
}

std::size_t Unpooled::release_finished() {
  if (pending_bytes_ == 0) return 0;
  poll_retired();
  std::size_t released = 0;
  // Only this call erases, so `next` stays valid while the lock is let go.
  std::unique_lock lock(mutex_);
  for (auto next = retired_.begin(); next != retired_.end();) {
    next->second.fences.drop_finished();
    if (!next->second.fences.empty()) {
      ++next;
      continue;
    }
    const Extent allocation = next->second.allocation;
    lock.unlock();
    ++driver_calls_;
    memory_.deallocate(allocation);
    RegionMap::remove(allocation.address, owner_);
    quota_.refund(allocation.size);
    pending_bytes_ -= allocation.size;
    released += allocation.size;
    lock.lock();
    next = retired_.erase(next);
  }
  return released;
}

}  // namespace streampool::engine
