#include "pool/heap/arena.hpp"

#include <algorithm>
#include <cassert>
#include <limits>
#include <memory>
#include <utility>

#include "pool/base/invariant.hpp"
#include "pool/heap/block_map.hpp"

namespace streampool::engine {

Arena::~Arena() {
  records_.for_each([](Block& block) {
    if (block.pieces != nullptr) BlockMap::remove(block);
  });
}

void Arena::add_queue(Timeline& queue) {
  for (Heap& heap : heaps_) heap.add_queue(queue);
  pending_.add_queue(queue);
}

Zone Arena::growth_zone(const Request& request) const {
  const Zone home = request.zone();
  if (home == Zone::kMain || !side_zones_may_grow_) return Zone::kMain;
  const std::size_t capacity = policy::side_zone_capacity(home, heap(Zone::kMain).backed_bytes());
  return heap(home).backed_bytes() + kMinPage <= capacity ? home : Zone::kMain;
}

[[gnu::flatten]] Block* Arena::take(const Request& request, ReuseFilter& filter, Effort effort) {
  if (request.is_small()) {
    const std::size_t max_slabs = effort == Effort::kQuick
                                      ? policy::kMaxSlabsSkipped
                                      : std::numeric_limits<std::size_t>::max();
    const BucketIndex bucket = request.bucket();
    if (Block* const slots = slabs_.take(bucket, batch(bucket), filter, max_slabs)) {
      return slots;
    }
  }
  const Zone home = request.zone();
  if (Block* const block = take_from(home, request, filter, effort)) return block;
  for (const Zone zone : kZones) {
    if (zone == home || (effort != Effort::kAnyZone && zone != growth_zone(request))) continue;
    if (Block* const block = take_from(zone, request, filter, effort)) return block;
  }
  return nullptr;
}

Block* Arena::take_from(Zone zone, const Request& request, ReuseFilter& filter, Effort effort) {
  if (heap(zone).free_bytes() < request.heap_layout().size) return nullptr;
  if (request.is_small()) return take_new_slab(zone, request, filter, effort);
  records_.reserve(1);
  if (Range* const range = take_range(zone, request.layout(), filter, effort)) {
    return make_block(zone, range->extent(), range, filter);
  }
  // Only after every plain place, so that a window made later changes no earlier choice.
  if (effort == Effort::kQuick || zone != Zone::kMain) return nullptr;
  return take_kept_window(request.layout().size, filter);
}

Block* Arena::take_new_slab(Zone zone, const Request& request, ReuseFilter& filter, Effort effort) {
  const BucketIndex bucket = request.bucket();
  std::unique_ptr<Slab> slab = Slabs::make(bucket, owner_);
  Range* const range = take_range(zone, request.heap_layout(), filter, effort);
  if (range == nullptr) return nullptr;
  slab->zone = zone;
  slabs_.add(std::move(slab), range, filter.own());
  pending_.note(filter.own());  // It may come of a wait, and not of any free.
  // Until the queue has waited, no slot may stay where another call could take it.
  const std::size_t count = filter.awaited().empty() ? batch(bucket) : kMaxSlabSlots;
  return slabs_.take(bucket, count, filter, 1);
}

Range* Arena::take_range(Zone zone, Layout layout, ReuseFilter& filter, Effort effort) {
  Range* const range = filter.may_wait() ? nullptr : heap(zone).take_best_fit(layout, filter);
  if (range != nullptr || effort == Effort::kQuick) return range;
  return heap(zone).take_any_fit(layout, filter);
}

Block* Arena::take_kept_window(std::size_t size, ReuseFilter& filter) {
  Window* const window = windows_.find(size, heap(Zone::kMain), filter);
  if (window == nullptr) return nullptr;
  Block* const block = take_pieces(window->pieces, size, filter);
  move_into(*window, *block);
  return block;
}

Block* Arena::take_pieces(const std::vector<Extent>& pieces, std::size_t size,
                          ReuseFilter& filter) {
  Heap& main = heap(Zone::kMain);
  records_.reserve(1);
  main.reserve_takes(pieces.size());
  Range* taken = nullptr;
  std::size_t missing = size;
  for (auto piece = pieces.begin(); missing != 0; ++piece) {
    const Extent extent{piece->address, std::min(piece->size, missing)};
    Range* const range = main.take_at(main.find_free(extent, filter), extent, filter);
    range->next = std::exchange(taken, range);
    missing -= extent.size;
  }
  return make_block(Zone::kMain, {pieces.front().address, size}, taken, filter);
}

void Arena::move_into(Window& window, Block& block) noexcept {
  BlockMap::remove(block);
  block.address = window.reservation.address;
  block.window = window.id;
  BlockMap::add(block);
  windows_.enter(window);
}

Block* Arena::make_block(Zone zone, Extent extent, Range* pieces,
                         const ReuseFilter& filter) noexcept {
  Block* const block = records_.take();
  *block = Block{.address = extent.address, .size = extent.size, .fence = filter.own()};
  block->owner = &owner_;
  block->pieces = pieces;
  block->bucket = size_class(extent.size);
  block->zone = zone;
  BlockMap::add(*block);
  return block;
}

[[gnu::flatten]] void Arena::put(Block* block) noexcept {
  assert(!block->is_live && block->owner == &owner_);
  pending_.note(block->fence);
  if (block->is_small()) return put_slot(block);
  BlockMap::remove(*block);
  if (block->window != Window::kNone) windows_.leave(block->window, block->fence);
  while (block->pieces != nullptr) {
    heap(block->zone).give(std::exchange(block->pieces, block->pieces->next), block->fence);
  }
  records_.give(block);
}

void Arena::put_slot(Block* slot) noexcept {
  if (!Slabs::can_put(*slot)) {
    slot->next = std::exchange(waiting_slots_, slot);
    held_back_bytes_ += slot->size;
  } else if (const std::unique_ptr<Slab> empty = slabs_.put(*slot)) {
    put_slab(*empty);
  }
}

void Arena::put_under(Block* block, const FenceSet& at_most_one) noexcept {
  block->fence = at_most_one.empty() ? Fence{} : *at_most_one.begin();
  put(block);
}

void Arena::put_multi_fence(Block* block, FenceSet fences) {
  if (fences.size() <= 1) return put_under(block, fences);
  multi_fence_.push_back({block, std::move(fences)});
  held_back_bytes_ += block->size;
  for (const Fence fence : multi_fence_.back().fences) pending_.note(fence);
}

Block* Arena::take_multi_fence(std::size_t bytes, ReuseFilter& filter) noexcept {
  Block* taken = nullptr;
  std::size_t taken_bytes = 0;
  std::erase_if(multi_fence_, [&](const MultiFenceBlock& held) {
    if (taken_bytes >= bytes ||
        !std::ranges::all_of(held.fences, [&](Fence fence) { return filter.accepts(fence); })) {
      return false;
    }
    for (const Fence fence : held.fences) filter.inherit(fence);
    held.block->next = std::exchange(taken, held.block);
    taken_bytes += held.block->size;
    return true;
  });
  held_back_bytes_ -= taken_bytes;
  return taken;
}

void Arena::settle(Heap::Merging merging) noexcept {
  for (Block* slot = std::exchange(waiting_slots_, nullptr); slot != nullptr;) {
    held_back_bytes_ -= slot->size;
    put_slot(std::exchange(slot, slot->next));
  }
  for (MultiFenceBlock& held : multi_fence_) {
    held.fences.drop_finished();
    if (held.fences.size() > 1) continue;
    held_back_bytes_ -= held.block->size;
    put_under(std::exchange(held.block, nullptr), held.fences);
  }
  std::erase_if(multi_fence_, [](const MultiFenceBlock& held) { return held.block == nullptr; });
  for (Heap& heap : heaps_) heap.settle(merging);
}

void Arena::dismantle_empty_slabs() noexcept {
  slabs_.dismantle_empty([this](const Slab& slab) { put_slab(slab); });
  for (Heap& heap : heaps_) heap.settle(heap.merging());
}

std::size_t Arena::pending_bytes(const Timeline* except) const {
  std::size_t bytes = held_back_bytes_;
  for (const Heap& heap : heaps_) bytes += heap.fenced_bytes(except);
  return bytes;
}

std::size_t Arena::whole_device_bytes() const {
  std::size_t bytes = 0;
  for (const Heap& heap : heaps_) bytes += heap.whole_device_bytes();
  const auto is_of_whole_device = [](Fence fence) { return fence.timeline->is_whole_device(); };
  for (const MultiFenceBlock& held : multi_fence_) {
    if (std::ranges::any_of(held.fences, is_of_whole_device)) bytes += held.block->size;
  }
  return bytes;
}

std::size_t Arena::returning_bytes(const Timeline& framework) const {
  const auto is_device_wide = [](Fence fence) { return fence.timeline->is_device_wide(); };
  std::size_t bytes = 0;
  for (const auto& [block, fences] : multi_fence_) {
    if (std::ranges::find(fences, &framework, &Fence::timeline) != fences.end() &&
        std::ranges::count_if(fences, is_device_wide) == 1) {
      bytes += block->size;
    }
  }
  return bytes;
}

bool Arena::has_large_pending(const Timeline* except) const {
  return !multi_fence_.empty() || heap(Zone::kMain).fenced_bytes(except) != 0 ||
         heap(Zone::kMedium).fenced_bytes(except) != 0;
}

void Arena::for_each_free(const FreeVisitor& visit) const {
  const auto visit_block = [&](const Block& block, Fence fence) {
    visit(block.extent(), fence, &block);
  };
  for (const Heap& heap : heaps_) {
    heap.for_each_free_part([&](Extent extent, Fence fence) { visit(extent, fence, nullptr); });
  }
  slabs_.for_each(/*with_full=*/false, [&](const Slab& slab) {
    for (std::size_t slot = 0; slot < slab.slots.size(); ++slot) {
      if (slab.is_free(slot)) visit_block(slab.slots[slot], slab.slots[slot].fence);
    }
  });
  for (const Block* slot = waiting_slots_; slot != nullptr; slot = slot->next) {
    visit_block(*slot, slot->fence);
  }
  for (const MultiFenceBlock& held : multi_fence_)
    visit_block(*held.block, held.fences.any_unfinished());
}

void Arena::for_each_live(const std::function<void(const Block&)>& visit,
                          const std::function<void(Extent)>& visit_end) {
  const auto visit_if_live = [&](const Block& block) {
    if (block.is_live) visit(block);
  };
  records_.for_each(visit_if_live);
  slabs_.for_each(/*with_full=*/true, [&](const Slab& slab) {
    std::ranges::for_each(slab.slots, visit_if_live);
    const Address end = slab.slots.back().address + slab.slots.back().size;
    if (end != slab.extent.end()) visit_end({end, slab.extent.end() - end});
  });
}

std::size_t Arena::held_back_slab_bytes() const {
  std::size_t bytes = 0;
  for (const Block* slot = waiting_slots_; slot != nullptr; slot = slot->next) {
    bytes += slot->slab->extent.size;
  }
  for (const MultiFenceBlock& held : multi_fence_) {
    if (held.block->is_small()) bytes += held.block->slab->extent.size;
  }
  return bytes;
}

std::size_t Arena::free_bytes() const {
  std::size_t bytes = held_back_bytes_;
  for (const Heap& heap : heaps_) bytes += heap.free_bytes();
  return bytes;
}

std::size_t Arena::turnover() const {
  std::size_t bytes = slabs_.turnover();
  for (const Heap& heap : heaps_) bytes += heap.turnover();
  return bytes;
}

void Arena::check_invariants() const {
  for (const Heap& heap : heaps_) heap.check_invariants();
  slabs_.check_invariants();
  std::size_t bytes = 0;
  for (const Block* slot = waiting_slots_; slot != nullptr; slot = slot->next) bytes += slot->size;
  for (const MultiFenceBlock& held : multi_fence_) bytes += held.block->size;
  check_invariant(bytes == held_back_bytes_, "blocks that are held back are counted");
}

}  // namespace streampool::engine
