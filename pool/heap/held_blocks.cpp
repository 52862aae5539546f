#include "pool/heap/held_blocks.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/invariant.hpp"

namespace streampool::engine {

const FenceSet& HeldBlocks::add(Block* block, FenceSet fences) {
  reserve();
  multi_fence_.splice(multi_fence_.end(), spare_, spare_.begin());
  Entry& entry = multi_fence_.back();
  entry = {block, std::move(fences)};
  bytes_ += block->size;
  review(entry);
  return entry.fences;
}

void HeldBlocks::review(Entry& entry) noexcept {
  const auto is_of_whole_device = [](Fence fence) { return fence.timeline->is_whole_device(); };
  whole_device_bytes_ -= entry.whole_device_bytes;
  entry.whole_device_bytes =
      std::ranges::any_of(entry.fences, is_of_whole_device) ? entry.block->size : 0;
  whole_device_bytes_ += entry.whole_device_bytes;
}

void HeldBlocks::add_slot(Block* slot) noexcept {
  slot->next = nullptr;
  (first_slot_ != nullptr ? last_slot_->next : first_slot_) = slot;
  last_slot_ = slot;
  bytes_ += slot->size;
}

Block* HeldBlocks::remove(Entries::iterator entry) noexcept {
  bytes_ -= entry->block->size;
  whole_device_bytes_ -= entry->whole_device_bytes;
  spare_.splice(spare_.end(), multi_fence_, entry);
  return entry->block;
}

void HeldBlocks::release_slots(std::size_t patience,
                               const std::function<void(Block*)>& put) noexcept {
  const Block* const last = last_slot_;
  for (bool is_done = first_slot_ == nullptr; !is_done && patience != 0;) {
    Block* const slot = std::exchange(first_slot_, first_slot_->next);
    is_done = slot == last;
    bytes_ -= slot->size;
    if (Slabs::can_put(*slot)) {
      put(slot);
    } else {
      add_slot(slot);
      --patience;
    }
  }
}

void HeldBlocks::release(std::size_t patience, const std::function<void(Block*)>& put) noexcept {
  release_slots(patience, put);
  for (std::size_t left = multi_fence_.size(); left != 0 && patience != 0; --left) {
    const auto entry = multi_fence_.begin();
    entry->fences.drop_finished();
    review(*entry);
    if (entry->fences.size() <= 1) {
      entry->block->fence = entry->fences.any_unfinished();
      put(remove(entry));
    } else {
      multi_fence_.splice(multi_fence_.end(), multi_fence_, entry);
      --patience;
    }
  }
}

Block* HeldBlocks::take(std::size_t bytes, std::size_t patience, ReuseFilter& filter) noexcept {
  Block* taken = nullptr;
  for (auto next = multi_fence_.begin();
       next != multi_fence_.end() && bytes != 0 && patience != 0;) {
    const auto entry = next++;
    if (!std::ranges::all_of(entry->fences, [&](Fence fence) { return filter.accepts(fence); })) {
      --patience;
      continue;
    }
    for (const Fence fence : entry->fences) filter.inherit(fence);
    Block* const block = remove(entry);
    block->next = std::exchange(taken, block);
    bytes = less_or_zero(bytes, block->size);
  }
  return taken;
}

std::size_t HeldBlocks::returning_bytes(const Timeline& framework) const {
  const auto is_device_wide = [](Fence fence) { return fence.timeline->is_device_wide(); };
  std::size_t bytes = 0;
  std::size_t seen = 0;
  for (const auto& [block, fences, whole_device_bytes] : multi_fence_) {
    if (seen++ == policy::kRangesSearched) break;
    if (std::ranges::find(fences, &framework, &Fence::timeline) != fences.end() &&
        std::ranges::count_if(fences, is_device_wide) == 1) {
      bytes += block->size;
    }
  }
  return bytes;
}

void HeldBlocks::for_each(const std::function<void(const Block&, Fence)>& visit) const {
  for (const Block* slot = first_slot_; slot != nullptr; slot = slot->next) {
    visit(*slot, slot->fence);
  }
  for (const Entry& entry : multi_fence_) visit(*entry.block, entry.fences.any_unfinished());
}

void HeldBlocks::check_invariants() const {
  std::size_t bytes = 0;
  std::size_t whole_device_bytes = 0;
  for_each([&](const Block& block, Fence /*awaited*/) { bytes += block.size; });
  for (const Entry& entry : multi_fence_) whole_device_bytes += entry.whole_device_bytes;
  check_invariant(bytes == bytes_ && whole_device_bytes == whole_device_bytes_,
                  "blocks that are held back are counted");
}

}  // namespace streampool::engine
