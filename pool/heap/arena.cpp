#include "pool/heap/arena.hpp"

#include <algorithm>
#include <cassert>
#include <memory>
#include <utility>

#include "pool/heap/block_map.hpp"
#include "pool/policy/settings.hpp"

namespace streampool::engine {

Arena::~Arena() {
  records_.for_each([](Block& block) {
    if (block.pieces != nullptr) BlockMap::remove(block);
  });
}

void Arena::add_queue(Timeline& queue, bool is_among_many) {
  for (Heap& heap : heaps_) heap.add_queue(queue, is_among_many);
  pending_.add_queue(queue);
}

void Arena::add_region(Extent region, Zone zone, bool is_mapped, std::size_t least_block) {
  heaps_[zone].add_region(region, zone, is_mapped, least_block);
  if (zone == Zone::kSlabs && region.address % kSlabStep != 0) may_have_loose_blocks_ = false;
}

Zone Arena::growth_zone(const Request& request) const {
  return spill_.holds(heaps_[Zone::kMain].free_bytes()) ? Zone::kMain : request.zone();
}

[[gnu::flatten]] Block* Arena::take(const Request& request, ReuseFilter& filter, Effort effort) {
  if (request.is_small()) {
    const std::size_t max_slabs = effort == Effort::kQuick      ? policy::kMaxSlabsSkipped
                                  : effort == Effort::kThorough ? policy::kRangesSearched
                                                                : kUnlimited;
    const BucketIndex bucket = request.bucket();
    if (Block* const slots = slabs_.take(bucket, batch(bucket), filter, max_slabs)) {
      return slots;
    }
  }
  const Zone home = request.zone();
  if (Block* const block = take_from(home, request, filter, effort)) return block;
  if (is_side_zone(home) && growth_zone(request) == Zone::kMain) {
    if (Block* const block = take_from(Zone::kMain, request, filter, effort)) {
      spill_.bytes = less_or_zero(spill_.bytes, request.heap_layout().size);
      return block;
    }
  }
  return effort != Effort::kQuick ? take_anywhere(request, filter, effort) : nullptr;
}

// Until there is no other way, a block takes only pages that are no larger than its zone's.
[[gnu::noinline]] Block* Arena::take_anywhere(const Request& request, ReuseFilter& filter,
                                              Effort effort) {
  const Zone home = request.zone();
  const bool has_dissolved = dissolve_sparse_slabs(effort);
  for (const Zone zone : {Zone::kSlabs, Zone::kSubpage, Zone::kMain}) {
    const bool is_tried = &heaps_[zone] == &heaps_[home];
    const bool is_allowed = zone >= home || effort == Effort::kExhaustive;
    if (is_tried ? !has_dissolved : !is_allowed) continue;
    if (Block* const block = take_from(zone, request, filter, effort)) return block;
  }
  // Only after every plain place, so that a window made later changes no earlier choice.
  const bool may_be_in_window = !is_side_zone(home) || effort == Effort::kExhaustive;
  return may_be_in_window && !request.is_small() ? take_kept_window(request.layout().size, filter)
                                                 : nullptr;
}

bool Arena::dissolve_sparse_slabs(Effort effort) {
  Heap& heap = heaps_[Zone::kSlabs];
  settled_slot_bytes_ = std::min(settled_slot_bytes_, slabs_.free_bytes());
  if (effort != Effort::kExhaustive &&
      !policy::is_worth_dissolving(slabs_.free_bytes() - settled_slot_bytes_, heap.taken_bytes())) {
    return false;
  }
  may_have_loose_blocks_ ? slabs_.dissolve_sparse(heap, tables_) : dismantle_empty_slabs();
  settled_slot_bytes_ = slabs_.free_bytes();
  return true;
}

Block* Arena::take_from(Zone zone, const Request& request, ReuseFilter& filter, Effort effort) {
  Layout layout = request.layout();
  if (heaps_[zone].free_bytes() < layout.size) return nullptr;
  if (request.is_small()) {
    Block* const slots = take_new_slab(zone, request, filter, effort);
    if (slots != nullptr || zone != Zone::kSlabs || !may_have_loose_blocks_) return slots;
    return take_loose(request, filter, effort);
  }
  // Its entry in the block map must not be one of a loose block's.
  if (zone == Zone::kSlabs) layout.alignment = std::max(layout.alignment, kSlabStep);
  records_.reserve(1);
  Range* const range = take_range(zone, layout, filter, effort);
  if (range == nullptr) return nullptr;
  Block* const block = make_block(range->extent(), range, filter.own());
  block->is_aside = is_side_zone(zone) && layout.size <= policy::kMaxSubpageSize;
  BlockMap::add(*block);
  return block;
}

// It may go on to serve any request of its bucket, and so is aligned as a slot is.
[[gnu::noinline]] Block* Arena::take_loose(const Request& request, ReuseFilter& filter,
                                           Effort effort) {
  const std::size_t size = kBuckets[request.bucket()].size;
  records_.reserve(1);
  tables_.reserve(1);
  Range* const range = take_range(Zone::kSlabs, {size, size & ~(size - 1)}, filter, effort);
  if (range == nullptr) return nullptr;
  Block* const block = make_block(range->extent(), range, filter.own());
  BlockMap::add_loose(*block, tables_);
  return block;
}

Block* Arena::take_new_slab(Zone zone, const Request& request, ReuseFilter& filter, Effort effort) {
  const BucketIndex bucket = request.bucket();
  if (!heaps_[zone].may_fit(request.heap_layout().size, filter.queue()) && effort == Effort::kQuick)
    return nullptr;
  std::unique_ptr<Slab> slab = Slabs::make(bucket, owner_);
  Range* const range = take_range(zone, request.heap_layout(), filter, effort);
  if (range == nullptr) return nullptr;
  slabs_.add(std::move(slab), range, filter.own());
  pending_.note(filter.own());  // It may come of a wait, and not of any free.
  // Until the queue has waited, no slot may stay where another call could take it.
  const std::size_t count = filter.awaited().empty() ? batch(bucket) : kMaxSlabSlots;
  return slabs_.take(bucket, count, filter, 1);
}

Range* Arena::take_range(Zone zone, Layout layout, ReuseFilter& filter, Effort effort) {
  Range* const range = filter.may_wait() ? nullptr : heaps_[zone].take_best_fit(layout, filter);
  if (range != nullptr || effort == Effort::kQuick) return range;
  return heaps_[zone].take_any_fit(layout, filter, scope_of(effort));
}

Block* Arena::take_kept_window(std::size_t size, ReuseFilter& filter) {
  Window* const window = windows_.find(size, heaps_, filter);
  if (window == nullptr) return nullptr;
  Block* const block = take_pieces(window->pieces, size, filter);
  move_into(*window, *block);
  return block;
}

Block* Arena::take_pieces(const std::vector<Extent>& pieces, std::size_t size,
                          ReuseFilter& filter) {
  records_.reserve(1);
  for (Heap& heap : heaps_) heap.reserve_takes(pieces.size());
  Range* taken = nullptr;
  std::size_t missing = size;
  for (auto piece = pieces.begin(); missing != 0; ++piece) {
    const Extent extent{piece->address, std::min(piece->size, missing)};
    Range* const first = heaps_.find_free(extent, filter);
    Range* const range = heaps_[first->zone].take_at(first, extent, filter);
    range->next = std::exchange(taken, range);
    missing -= extent.size;
  }
  Block* const block = make_block({pieces.front().address, size}, taken, filter.own());
  BlockMap::add(*block);
  return block;
}

void Arena::move_into(Window& window, Block& block) noexcept {
  BlockMap::remove(block);
  block.address = window.start;
  block.window = window.id;
  BlockMap::add(block);
  windows_.enter(window);
}

Block& Arena::split(Block& block, Address boundary) {
  const std::size_t kept = boundary - block.address;
  BlockMap::prepare({boundary, 1});
  records_.reserve(1);
  for (Heap& heap : heaps_) heap.reserve_takes(1);
  const Window::Id window =
      block.window != Window::kNone ? windows_.split(block.window, boundary).id : Window::kNone;

  Block& upper = *make_block({boundary, block.size - kept}, nullptr, block.fence);
  // The last piece comes first.
  Range** link = &upper.pieces;
  for (std::size_t missing = upper.size; missing != 0; link = &(*link)->next) {
    Range* const last = block.pieces;
    *link = last->size > missing ? heaps_[last->zone].split_taken(last, last->end() - missing)
                                 : std::exchange(block.pieces, last->next);
    missing -= (*link)->size;
  }
  *link = nullptr;
  upper.window = window;
  upper.requested = std::exchange(block.requested, kept) - kept;
  upper.is_live = true;
  // Before any thread can find it, since this is what keeps warm frees off a graph's chunk.
  upper.has_metadata = block.has_metadata;
  block.size = kept;
  block.bucket = size_class(kept);
  BlockMap::add(upper);
  return upper;
}

Block* Arena::make_block(Extent extent, Range* pieces, Fence fence) noexcept {
  Block* const block = records_.take();
  *block = Block{.address = extent.address, .size = extent.size, .fence = fence};
  block->owner = &owner_;
  block->pieces = pieces;
  block->bucket = size_class(extent.size);
  ++cut_count_;
  return block;
}

[[gnu::flatten]] void Arena::put(Block* block) noexcept {
  assert(!block->is_live && block->owner == &owner_);
  pending_.note(block->fence);
  if (block->is_slot) return put_slot(block);
  block->is_small() ? BlockMap::remove_loose(*block, tables_) : BlockMap::remove(*block);
  if (block->window != Window::kNone) windows_.leave(block->window, block->fence);
  while (block->pieces != nullptr) {
    heaps_.give(std::exchange(block->pieces, block->pieces->next), block->fence);
  }
  records_.give(block);
}

void Arena::put_slot(Block* slot) noexcept {
  if (slot->slab->range == nullptr) [[unlikely]] {
    slabs_.put_remaining(*slot, heaps_[Zone::kSlabs], tables_);
  } else if (!Slabs::can_put(*slot)) {
    held_.add_slot(slot);
  } else if (const std::unique_ptr<Slab> empty = slabs_.put(*slot)) {
    put_slab(*empty);
  }
}

void Arena::put_multi_fence(Block* block, FenceSet fences) {
  if (fences.size() <= 1) {
    block->fence = fences.empty() ? Fence{} : *fences.begin();
    return put(block);
  }
  for (const Fence fence : held_.add(block, std::move(fences))) pending_.note(fence);
}

void Arena::settle(Heap::Merging merging, Heap::Scope scope) noexcept {
  held_.release(scope == Heap::Scope::kAll ? kUnlimited : policy::kRangesSearched,
                [this](Block* block) { put(block); });
  for (Heap& heap : heaps_) heap.settle(merging);
}

void Arena::dismantle_empty_slabs() noexcept {
  slabs_.dismantle_empty([this](const Slab& slab) { put_slab(slab); });
  for (Heap& heap : heaps_) heap.settle(heap.merging());
}

std::size_t Arena::pending_bytes(const Timeline* except) const {
  return held_.bytes() + heaps_.sum([&](const Heap& heap) { return heap.fenced_bytes(except); });
}

std::size_t Arena::whole_device_bytes() const {
  return held_.whole_device_bytes() + heaps_.sum(&Heap::whole_device_bytes);
}

bool Arena::has_large_pending(const Timeline* except) const {
  return held_.has_multi_fence() || heaps_[Zone::kMain].fenced_bytes(except) != 0 ||
         heaps_[Zone::kSubpage].fenced_bytes(except) != 0;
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
  held_.for_each(visit_block);
}

void Arena::for_each_live(const std::function<void(const Block&)>& visit) {
  const auto visit_if_live = [&](const Block& block) {
    if (block.is_live) visit(block);
  };
  records_.for_each(visit_if_live);
  slabs_.for_each_remaining(visit_if_live);
  slabs_.for_each(/*with_full=*/true,
                  [&](const Slab& slab) { std::ranges::for_each(slab.slots, visit_if_live); });
}

void Arena::for_each_slab_end(const std::function<void(Extent)>& visit) const {
  slabs_.for_each(/*with_full=*/true, [&](const Slab& slab) {
    const Address end = slab.slots.back().address + slab.slots.back().size;
    if (end != slab.extent.end()) visit({end, slab.extent.end() - end});
  });
}

std::size_t Arena::held_back_slab_bytes() const {
  std::size_t bytes = 0;
  held_.for_each([&](const Block& block, Fence /*awaited*/) {
    if (block.is_slot) bytes += block.slab->extent.size;
  });
  return bytes;
}

std::size_t Arena::free_bytes() const { return held_.bytes() + heaps_.sum(&Heap::free_bytes); }

std::size_t Arena::turnover() const { return slabs_.turnover() + heaps_.sum(&Heap::turnover); }

void Arena::check_invariants() const {
  for (const Heap& heap : heaps_) heap.check_invariants();
  slabs_.check_invariants();
  held_.check_invariants();
}

}  // namespace streampool::engine
