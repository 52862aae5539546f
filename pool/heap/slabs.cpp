#include "pool/heap/slabs.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>
#include <utility>

#include "pool/base/invariant.hpp"

namespace streampool::engine {
namespace {

void mark_free(Slab& slab, std::size_t index) {
  assert(!slab.is_free(index));
  slab.free_slots[index / 64] |= std::uint64_t{1} << (index % 64);
  ++slab.free_count;
}

Block* take_slots(Slab& slab, std::size_t count) {
  Block* first = nullptr;
  Block** link = &first;
  for (std::size_t word = 0; word < slab.free_slots.size(); ++word) {
    for (std::uint64_t& bits = slab.free_slots[word]; bits != 0 && count > 0; bits &= bits - 1) {
      Block& slot = slab.slots[(word * 64) + static_cast<std::size_t>(std::countr_zero(bits))];
      slot.fence = slab.fence;
      *link = &slot;
      link = &slot.next;
      --slab.free_count;
      --count;
    }
  }
  *link = nullptr;
  return first;
}

}  // namespace

Slabs::~Slabs() {
  for (LinkedList<Slab>& list : with_room_) {
    while (list.front() != nullptr) dismantle(list, list.front());
  }
  while (full_.front() != nullptr) dismantle(full_, full_.front());
  for_each_remaining([](const Block& slot) { BlockMap::remove(slot); });
  while (Slab* const slab = dissolved_.front()) {
    dissolved_.remove(slab);
    delete slab;
  }
}

inline void Slabs::count_free(const Slab& slab, std::ptrdiff_t slots) noexcept {
  const Block& slot = slab.slots.front();
  free_slots_[slot.bucket] += static_cast<std::size_t>(slots);
  free_bytes_ += static_cast<std::size_t>(slots) * slot.size;
}

std::unique_ptr<Slab> Slabs::dismantle(LinkedList<Slab>& list, Slab* slab) noexcept {
  list.remove(slab);
  count_free(*slab, -slab->free_count);
  BlockMap::remove(*slab);
  return std::unique_ptr<Slab>(slab);
}

std::unique_ptr<Slab> Slabs::make(BucketIndex bucket, Owner& owner) {
  const std::size_t slot_size = kBuckets[bucket].size;
  auto slab = std::make_unique<Slab>(kBuckets[bucket].slab_size / slot_size);
  slab->slot_reciprocal = ((std::uint64_t{1} << 32) + slot_size - 1) / slot_size;
  Block slot{.size = slot_size};
  slot.owner = &owner;
  slot.slab = slab.get();
  slot.bucket = bucket;
  slot.is_slot = true;
  std::ranges::fill(slab->slots, slot);
  return slab;
}

void Slabs::add(std::unique_ptr<Slab> slab, Range* range, Fence fence) noexcept {
  slab->range = range;
  slab->fence = fence;
  slab->extent = range->extent();
  for (std::size_t index = 0; index < slab->slots.size(); ++index) {
    slab->slots[index].address = range->address + (index * slab->slots[index].size);
    slab->slots[index].fence = fence;
    mark_free(*slab, index);
  }
  count_free(*slab, slab->free_count);
  BlockMap::add(*slab);
  LinkedList<Slab>& list = with_room_[slab->slots.front().bucket];
  list.push_front(slab.release());
}

Block* Slabs::take(BucketIndex bucket, std::size_t count, ReuseFilter& filter,
                   std::size_t max_slabs) {
  LinkedList<Slab>& list = with_room_[bucket];
  const Slab* first_refused = nullptr;
  for (; list.front() != first_refused && max_slabs > 0; --max_slabs) {
    Slab* const slab = list.front();
    if (!filter.accepts(slab->fence)) {
      // To the back, so that the next call looks at others.
      list.remove(slab);
      list.push_back(slab);
      if (first_refused == nullptr) first_refused = slab;
      continue;
    }
    filter.inherit(slab->fence);
    count = std::min<std::size_t>(count, slab->free_count);
    turnover_ += count * kBuckets[bucket].size;
    count_free(*slab, -static_cast<std::ptrdiff_t>(count));
    Block* const slots = take_slots(*slab, count);
    if (slab->free_count == 0) {
      slab->fence = {};
      list.remove(slab);
      full_.push_front(slab);
    }
    return slots;
  }
  return nullptr;
}

void Slabs::for_each(bool with_full, const std::function<void(const Slab&)>& visit) const {
  const auto visit_all = [&](const LinkedList<Slab>& list) {
    for (const Slab* slab = list.front(); slab != nullptr; slab = slab->next) visit(*slab);
  };
  std::ranges::for_each(with_room_, visit_all);
  if (with_full) visit_all(full_);
}

void Slabs::for_each_remaining(const std::function<void(const Block&)>& visit) const {
  for (const Slab* slab = dissolved_.front(); slab != nullptr; slab = slab->next) {
    for (std::size_t slot = 0; slot < slab->slots.size(); ++slot) {
      if (!slab->is_free(slot)) visit(slab->slots[slot]);
    }
  }
}

std::unique_ptr<Slab> Slabs::put(Block& slot) noexcept {
  assert(can_put(slot));
  Slab& slab = *slot.slab;
  if (slab.fence.timeline == slot.fence.timeline) {
    slab.fence.epoch = std::max(slab.fence.epoch, slot.fence.epoch);
  } else if (!slot.fence.is_finished()) {
    slab.fence = slot.fence;
  }
  LinkedList<Slab>& list = with_room_[slot.bucket];
  if (slab.free_count == 0) {
    full_.remove(&slab);
    list.push_front(&slab);
  }
  mark_free(slab, static_cast<std::size_t>(&slot - slab.slots.data()));
  count_free(slab, 1);
  const bool goes = slab.free_count == slab.slots.size() && slab.range->zone != Zone::kSlabs;
  return goes ? dismantle(list, &slab) : nullptr;
}

void Slabs::dismantle_empty(const std::function<void(const Slab&)>& on_each) noexcept {
  for (LinkedList<Slab>& list : with_room_) {
    for (Slab* next = list.front(); next != nullptr;) {
      Slab* const slab = std::exchange(next, next->next);
      if (slab->free_count == slab->slots.size()) on_each(*dismantle(list, slab));
    }
  }
}

void Slabs::dissolve_sparse(Heap& heap, BlockMap::Tables& tables) {
  for (LinkedList<Slab>& list : with_room_) {
    for (Slab* next = list.front(); next != nullptr;) {
      Slab* const slab = std::exchange(next, next->next);
      if (slab->range->zone != Zone::kSlabs) continue;
      if (slab->free_count == slab->slots.size()) {
        const std::unique_ptr<Slab> empty = dismantle(list, slab);
        heap.give(empty->range, empty->fence);
      } else if (std::size_t{2} * slab->free_count >= slab->slots.size()) {
        dissolve(*slab, heap, tables);
      }
    }
  }
}

void Slabs::dissolve(Slab& slab, Heap& heap, BlockMap::Tables& tables) {
  tables.reserve(slab.extent.size / kSlabStep);
  heap.reserve_takes(slab.slots.size());
  slab.remains = std::make_unique<std::vector<Range*>>(slab.slots.size());

  with_room_[slab.slots.front().bucket].remove(&slab);
  dissolved_.push_front(&slab);
  count_free(slab, -slab.free_count);
  BlockMap::dissolve(slab, tables);
  Range* rest = std::exchange(slab.range, nullptr);
  const auto cut_up_to = [&](Address end) {
    return std::exchange(rest, end < rest->end() ? heap.split_taken(rest, end) : nullptr);
  };
  for (std::size_t slot = 0; slot < slab.slots.size(); ++slot) {
    if (slab.is_free(slot)) continue;
    const Extent extent = slab.slots[slot].extent();
    if (rest->address < extent.address) heap.give(cut_up_to(extent.address), slab.fence);
    (*slab.remains)[slot] = cut_up_to(extent.end());
  }
  if (rest != nullptr) heap.give(rest, slab.fence);
  slab.fence = {};
}

void Slabs::put_remaining(Block& slot, Heap& heap, BlockMap::Tables& tables) noexcept {
  Slab* const slab = slot.slab;
  const auto index = static_cast<std::size_t>(&slot - slab->slots.data());
  BlockMap::remove_loose(slot, tables);
  heap.give((*slab->remains)[index], slot.fence);
  mark_free(*slab, index);
  if (slab->free_count != slab->slots.size()) return;
  dissolved_.remove(slab);
  delete slab;
}

void Slabs::check_invariants() const {
  for_each_remaining([](const Block& slot) {
    check_invariant(BlockMap::find(slot.address) == &slot, "a dissolved slab's slot is in the map");
  });
  std::size_t free_bytes = 0;
  for_each(/*with_full=*/true, [&](const Slab& slab) {
    free_bytes += slab.free_count * slab.slots.front().size;
    int free_count = 0;
    for (const std::uint64_t word : slab.free_slots) free_count += std::popcount(word);
    check_invariant(free_count == slab.free_count, "a slab counts its free slots");
    check_invariant(slab.range->state == Range::State::kTaken, "a slab holds its range");
    check_invariant(BlockMap::find(slab.extent.address) == slab.slots.data(),
                    "a slab is in the map");
  });
  check_invariant(free_bytes == free_bytes_, "free slots are counted");
  for (const Slab* slab = full_.front(); slab != nullptr; slab = slab->next) {
    check_invariant(slab->free_count == 0, "a slab with a free slot is listed under its bucket");
  }
}

}  // namespace streampool::engine
