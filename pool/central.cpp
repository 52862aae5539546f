#include "pool/central.hpp"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "pool/block_map.hpp"

namespace streampool::engine {
namespace {

/// A few slabs that await other queues are passed over before a new one is made.
constexpr std::size_t kSlabPatience = 4;

}  // namespace

Central::~Central() {
  records_.for_each([](Block& block) {
    if (block.pieces != nullptr) BlockMap::remove(block);
  });
}

void Central::add_queue(Timeline& queue) {
  heap_.add_queue(queue);
  pending_.add_queue(queue);
}

Range* Central::take_range(Shape shape, Claim& claim, Effort effort) {
  Range* const range = claim.may_wait() ? nullptr : heap_.take_best_fit(shape, claim);
  return range != nullptr || effort == Effort::kQuick ? range : heap_.take_any_fit(shape, claim);
}

Block* Central::take(const Request& request, Claim& claim, Effort effort) {
  if (request.is_small()) return take_slots(request, claim, effort);
  records_.reserve(1);
  Range* const range = take_range(request.shape(), claim, effort);
  if (range == nullptr) return nullptr;
  Block* const block = records_.take();
  *block = Block{.address = range->address, .size = range->size, .stamp = claim.own()};
  block->owner = this;
  block->pieces = range;
  BlockMap::add(*block);
  return block;
}

Block* Central::take_slots(const Request& request, Claim& claim, Effort effort) {
  const BucketIndex bucket = request.bucket();
  const std::size_t batch = kBuckets[bucket].batch;
  const std::size_t patience =
      effort == Effort::kQuick ? kSlabPatience : std::numeric_limits<std::size_t>::max();
  if (Block* const slots = slabs_.take(bucket, batch, claim, patience)) return slots;

  std::unique_ptr<Slab> slab = Slabs::make(bucket, *this);
  Range* const range = take_range(request.heap_shape(), claim, effort);
  if (range == nullptr) return nullptr;
  slabs_.add(std::move(slab), range, claim.own());
  // Until the queue has waited, no slot may stay where another call could take it.
  return slabs_.take(bucket, claim.awaited().empty() ? batch : kMaxSlabSlots, claim, 1);
}

void Central::put(Block* block) noexcept {
  pending_.note(block->stamp);
  if (block->is_small()) return put_slot(block);
  BlockMap::remove(*block);
  heap_.give(std::exchange(block->pieces, nullptr), block->stamp);
  records_.give(block);
}

void Central::put_slot(Block* slot) noexcept {
  if (!Slabs::can_take_back(*slot)) {
    slot->next = std::exchange(homeless_slots_, slot);
    held_back_bytes_ += slot->size;
  } else if (const std::unique_ptr<Slab> empty = slabs_.take_back(*slot)) {
    heap_.give(empty->range, empty->stamp);
  }
}

void Central::put_under(Block* block, const StampSet& at_most_one) noexcept {
  block->stamp = at_most_one.empty() ? Stamp{} : *at_most_one.begin();
  put(block);
}

void Central::put_shared(Block* block, StampSet stamps) {
  if (stamps.size() <= 1) return put_under(block, stamps);
  shared_.push_back({block, std::move(stamps)});
  held_back_bytes_ += block->size;
  for (const Stamp stamp : shared_.back().stamps) pending_.note(stamp);
}

Block* Central::take_shared(std::size_t bytes, Claim& claim) noexcept {
  Block* taken = nullptr;
  std::size_t taken_bytes = 0;
  std::erase_if(shared_, [&](const SharedBlock& shared) {
    if (taken_bytes >= bytes ||
        !std::ranges::all_of(shared.stamps, [&](Stamp stamp) { return claim.accepts(stamp); })) {
      return false;
    }
    for (const Stamp stamp : shared.stamps) claim.inherit(stamp);
    shared.block->next = std::exchange(taken, shared.block);
    taken_bytes += shared.block->size;
    return true;
  });
  held_back_bytes_ -= taken_bytes;
  return taken;
}

void Central::settle() noexcept {
  for (Block* slot = std::exchange(homeless_slots_, nullptr); slot != nullptr;) {
    held_back_bytes_ -= slot->size;
    put_slot(std::exchange(slot, slot->next));
  }
  for (SharedBlock& shared : shared_) {
    shared.stamps.drop_finished();
    if (shared.stamps.size() > 1) continue;
    held_back_bytes_ -= shared.block->size;
    put_under(std::exchange(shared.block, nullptr), shared.stamps);
  }
  std::erase_if(shared_, [](const SharedBlock& shared) { return shared.block == nullptr; });
  heap_.settle();
}

}  // namespace streampool::engine
