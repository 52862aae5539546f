#include "pool/heap/heap.hpp"

#include <algorithm>
#include <cassert>
#include <tuple>
#include <utility>

#include "pool/base/failure.hpp"
#include "pool/base/invariant.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/policy/settings.hpp"

namespace streampool::engine {
namespace {

using State = Range::State;

bool is_free(const Range* range) { return range != nullptr && range->state == State::kFree; }

bool is_free_for(const Range* range, const ReuseFilter& filter) {
  return is_free(range) && filter.accepts(range->fence);
}

/// For two fences of one timeline. Nobody can wait for a device-wide one, so a queue that goes on
/// freeing beside a hole would otherwise keep all of it from the others for good.
bool must_stay_apart(Fence one, Fence other) {
  return one.epoch != other.epoch && one.timeline != nullptr && one.timeline->is_device_wide() &&
         std::min(one.epoch, other.epoch) > one.timeline->finished();
}

Extent place(Layout layout, Address from) {
  return {round_up(from, layout.alignment), layout.size};
}

/// The wait, the free bytes that a place lies in, and its position.
using PlaceCost = std::tuple<Epoch, std::size_t, std::pair<Zone, Address>>;

/// Empty unless a place starts in `first` and lies in free ranges that `filter` accepts.
std::optional<PlaceCost> cost_from(const Range* first, Layout layout, const ReuseFilter& filter) {
  const Extent extent = place(layout, first->address);
  if (extent.address >= first->end()) return std::nullopt;
  const Range* last = first;
  Epoch delay = filter.delay(first->fence);
  while (last->end() < extent.end()) {
    last = last->above;
    if (!is_free_for(last, filter)) return std::nullopt;
    delay = std::max(delay, filter.delay(last->fence));
  }
  return PlaceCost(delay, last->end() - first->address, first->position());
}

/// A place of `size` bytes that includes `range` may start in a smaller range below it.
Range* lowest_start(Range* range, std::size_t size, const ReuseFilter& filter) {
  Range* first = range;
  while (range->end() - first->address < size && is_free_for(first->below, filter)) {
    first = first->below;
  }
  return first;
}

/// The far end of the free ranges that touch `gap` on one side, or else the gap itself.
const Range* last_free_beside(const Range* gap, Range* Range::*side, const ReuseFilter& filter) {
  const Range* last = gap;
  while (is_free_for(last->*side, filter)) last = last->*side;
  return last;
}

/// For a block whose lowest gap is `gap`. Empty if anything but gaps and free memory is in the way.
std::optional<Heap::Growth> bridge(const Range* gap, Extent block, const ReuseFilter& filter,
                                   std::size_t granule) {
  const Address start = std::max(gap->address, round_down(block.address, granule));
  if (start >= std::min(gap->end(), block.end())) return std::nullopt;
  const std::size_t bytes = std::min(gap->end(), block.end()) - start;
  Heap::Growth growth{{start, gap->end() - start}, bytes, block, bytes};
  for (const Range* range = gap; range->end() < block.end();) {
    range = range->above;
    if (range != nullptr && range->state == State::kGap) {
      growth.total_bytes += std::min(range->end(), block.end()) - range->address;
    } else if (!is_free_for(range, filter)) {
      return std::nullopt;
    }
  }
  return growth;
}

// Low addresses first, so that the addresses in use level off.
void keep_least(std::optional<Heap::Growth>& best, const std::optional<Heap::Growth>& growth) {
  if (growth && (!best || std::tie(growth->total_bytes, growth->gap.address) <
                              std::tie(best->total_bytes, best->gap.address))) {
    best = growth;
  }
}

}  // namespace

void Heap::add_queue(Timeline& queue, bool is_among_many) {
  if (queue.slot() >= pending_.size()) pending_.resize(queue.slot() + 1);
  listed_.reserve(pending_.capacity());
  std::unique_ptr<PendingRanges>& pending = pending_[queue.slot()];
  if (pending == nullptr) {
    pending = std::make_unique<PendingRanges>(queue, /*is_coarse=*/is_among_many);
  } else if (pending->is_coarse && !is_among_many && !pending->is_listed) {
    // This may be in a free, which must not fail for it.
    logging_failure("refining a queue's index",
                    [&] { pending = std::make_unique<PendingRanges>(queue, /*is_coarse=*/false); });
  }
}

Range* Heap::smallest_of_at_least(std::size_t size, const Timeline& queue) {
  Range* const own = index_of(&queue).best_fit(size);
  if (ready_.bytes() < size) return own;
  // What a busy framework's queue has touched is lost to the others until the device catches up.
  if (own != nullptr && queue.is_framework()) return own;
  Range* const ready = ready_.best_fit(size);
  return ready == nullptr || (own != nullptr && SizeIndex::is_better(*own, *ready)) ? own : ready;
}

[[gnu::noinline]] bool Heap::admits(const Range& range, std::size_t size) const {
  const auto found = selective_regions_.upper_bound(range.address);
  if (found == selective_regions_.end()) return true;
  const auto& [end, region] = *found;
  return range.address < end - region.size || size >= region.least_block;
}

[[gnu::flatten]] Range* Heap::take_best_fit(Layout layout, ReuseFilter& filter) {
  Range* range = smallest_of_at_least(layout.size, filter.queue());
  if (range != nullptr && place(layout, range->address).end() > range->end()) {
    range = smallest_of_at_least(layout.size + layout.alignment - kMinAlignment, filter.queue());
  }
  if (range == nullptr) return nullptr;
  if (!selective_regions_.empty() && !admits(*range, layout.size)) [[unlikely]] {
    return take_any_fit(layout, filter, Scope::kLargest);
  }
  // Start where the hole would, had its ready and its fenced parts merged, unless that would take
  // a framework's block off its own memory altogether.
  Range* start = range;
  while (is_free_for(start->below, filter)) start = start->below;
  const bool is_own_memory = range->fence.timeline != nullptr && filter.queue().is_framework();
  if (!is_own_memory || range->address - start->address < layout.size) range = start;
  const Extent extent = place(layout, range->address);
  while (range->end() <= extent.address) range = range->above;
  return take_at(range, extent, filter);
}

// `count` and `least` are as for `SizeIndex::for_each_largest`, and hold for each index.
template <typename Visit>
void Heap::for_each_free(std::size_t count, std::size_t least, const ReuseFilter& filter,
                         Visit visit) const {
  ready_.for_each_largest(count, least, visit);
  for (const PendingRanges* pending : listed_) {
    if (!filter.accepts({pending->queue, pending->oldest})) continue;
    pending->index.for_each_largest(count, least, [&](Range* range) {
      if (filter.accepts(range->fence)) visit(range);
    });
  }
}

[[gnu::noinline]] Range* Heap::take_any_fit(Layout layout, ReuseFilter& filter, Scope scope) {
  if (!filter.reaches_others() && !filter.queue().is_device_wide()) {
    // Ready ranges never touch, nor do those of one queue, so then only a single range can do.
    const SizeIndex& own = index_of(&filter.queue());
    if (own.bytes() == 0 && !ready_.may_fit(layout.size)) return nullptr;
    if (ready_.bytes() == 0 && !own.may_fit(layout.size)) return nullptr;
  }
  Range* best = nullptr;
  PlaceCost best_cost;
  const auto try_from = [&](Range* first) {
    const std::optional<PlaceCost> cost = cost_from(first, layout, filter);
    if (!cost || (best != nullptr && *cost >= best_cost)) return;
    if (scope != Scope::kAll && !admits(*first, layout.size)) return;
    best = first;
    best_cost = *cost;
  };
  if (scope == Scope::kAll) {
    for_each_free(kUnlimited, 0, filter, try_from);
  } else {
    const std::size_t least = layout.size / policy::kLeastPartShare;
    for_each_free(policy::kRangesSearched, least, filter, [&](Range* range) {
      try_from(range);
      Range* const lowest = lowest_start(range, layout.size, filter);
      if (lowest != range) try_from(lowest);
    });
  }
  return best != nullptr ? take_at(best, place(layout, best->address), filter) : nullptr;
}

std::vector<Extent> Heap::runs(std::size_t size, const ReuseFilter& filter, Scope scope) const {
  const bool is_all = scope == Scope::kAll;
  std::vector<const Range*> seeds;
  for_each_free(is_all ? kUnlimited : policy::kRangesSearched + (size / kMinPage),
                is_all ? 0 : kMinPage / policy::kLeastPartShare, filter, [&](const Range* range) {
                  const bool may_start_page = round_up(range->address, kMinPage) < range->end();
                  if (range->region != 0 && (may_start_page || !is_all)) seeds.push_back(range);
                });
  std::ranges::sort(seeds, {}, &Range::position);
  std::vector<Extent> runs;
  // Other threads' polls may finish fences meanwhile, so only this keeps runs from overlapping.
  std::pair<Zone, Address> covered;
  for (const Range* seed : seeds) {
    if (seed->position() < covered) continue;
    const Range* first = seed;
    const Range* last = seed;
    while (first->position() > covered && is_free_for(first->below, filter)) first = first->below;
    while (is_free_for(last->above, filter)) last = last->above;
    covered = {last->zone, last->end()};
    runs.push_back({first->address, last->end() - first->address});
  }
  return runs;
}

Range* Heap::find_free(Extent extent, const ReuseFilter& filter) const noexcept {
  const auto region = std::ranges::find_if(
      regions_, [&](const AddressIndex& index) { return index.covers(extent.address); });
  if (region == regions_.end()) return nullptr;
  Range* const first = region->find(extent.address);
  for (const Range* last = first; is_free_for(last, filter); last = last->above) {
    if (last->end() >= extent.end()) return first;
  }
  return nullptr;
}

inline void Heap::list(Range* range) noexcept {
  ++free_range_count_;
  index_of(range->fence.timeline).insert(range);
  if (range->region != 0) regions_[range->region - 1].insert(range);
}

inline void Heap::unlist(Range* range) noexcept {
  assert(is_free(range));
  --free_range_count_;
  index_of(range->fence.timeline).erase(range);
  if (range->region != 0) regions_[range->region - 1].erase(range);
}

Range* Heap::take_at(Range* first, Extent extent, ReuseFilter& filter) {
  Range* const range = cut(first, extent, [&](Fence fence) { filter.inherit(fence); });
  peak_taken_bytes_ = std::max(peak_taken_bytes_, taken_bytes_);
  turnover_ += extent.size;
  return range;
}

void Heap::for_each_finished(Scope scope, const std::function<void(Range*)>& visit) const {
  const std::size_t count = scope == Scope::kAll ? kUnlimited : policy::kRangesSearched;
  ready_.for_each_largest(count, kMinPage, std::cref(visit));
  for (const PendingRanges* pending : listed_) {
    pending->index.for_each_largest(count, kMinPage, [&](Range* range) {
      if (range->fence.is_finished()) visit(range);
    });
  }
}

Range* Heap::take_finished(Range* range, Extent extent) {
  return cut(range, extent, [](Fence /*finished*/) {});
}

template <typename Inherit>
Range* Heap::cut(Range* first, Extent extent, Inherit inherit) {
  reserve_takes(1);
  Range* range = first;
  inherit(range->fence);
  unlist(range);
  if (range->address < extent.address) {
    range = split(first, extent.address);
    list(first);
  }
  while (range->end() < extent.end()) {
    range->fence = range->above->fence;  // For the tail, which is cut from the last range.
    inherit(range->fence);
    unlist(range->above);
    absorb_above(range);
  }
  if (range->end() > extent.end()) list(split(range, extent.end()));
  range->state = State::kTaken;
  range->next = nullptr;
  taken_bytes_ += range->size;
  return range;
}

[[gnu::flatten]] void Heap::give(Range* range, Fence fence) noexcept {
  assert(range->state == State::kTaken);
  taken_bytes_ -= range->size;
  if (fence.timeline != nullptr) {
    pending_[fence.timeline->slot()]->log.add(range->extent(), fence.epoch);
  }
  merge_and_list(range, fence);
}

void Heap::merge_and_list(Range* range, Fence fence) noexcept {
  const auto merges = [&](Range* neighbour) {
    if (!is_free(neighbour)) return false;
    const Fence theirs = neighbour->fence;
    if (theirs.timeline != fence.timeline) {
      if (merging_ == Merging::kExact ||
          (theirs.timeline != nullptr && fence.timeline != nullptr)) {
        return false;
      }
      if (fence.timeline == nullptr) fence.timeline = theirs.timeline;
    } else if (must_stay_apart(fence, theirs)) {
      return false;
    }
    fence.epoch = std::max(fence.epoch, theirs.epoch);
    unlist(neighbour);
    return true;
  };
  while (merges(range->above)) absorb_above(range);
  while (merges(range->below)) {
    range = range->below;
    absorb_above(range);
  }
  range->state = State::kFree;
  range->fence = fence;
  list(range);

  if (fence.timeline == nullptr) return;
  PendingRanges& pending = *pending_[fence.timeline->slot()];
  pending.oldest = std::min(pending.oldest, fence.epoch);
  if (!pending.is_listed) {
    pending.is_listed = true;
    listed_.push_back(&pending);
  }
}

void Heap::settle(Merging merging) noexcept {
  merging_ = merging;
  // Merging may change any list, so it comes after the walk.
  Range* settled = nullptr;
  for (PendingRanges* pending : listed_) {
    const Epoch finished = pending->queue->finished();
    if (pending->oldest > finished) continue;
    pending->oldest = std::numeric_limits<Epoch>::max();
    pending->index.for_each([&](Range* range) {
      if (range->fence.epoch > finished) {
        pending->oldest = std::min(pending->oldest, range->fence.epoch);
        return;
      }
      unlist(range);
      range->state = State::kTaken;
      range->next = std::exchange(settled, range);
    });
  }
  while (settled != nullptr) merge_and_list(std::exchange(settled, settled->next), {});
  std::erase_if(listed_, [](PendingRanges* pending) {
    pending->is_listed = pending->index.bytes() != 0;
    return !pending->is_listed;
  });
}

void Heap::narrow_fences() {
  for (PendingRanges* pending : listed_) {
    const auto freed = pending->log.freed_after(pending->queue->finished());
    if (!freed) continue;
    std::vector<Range*> ranges;
    pending->index.for_each([&](Range* range) { ranges.push_back(range); });
    for (Range* range : ranges) make_ready_outside(range, *freed);
  }
}

// Makes ready all of `range` that is not in `freed`, which is sorted by address.
void Heap::make_ready_outside(Range* range, const std::vector<Extent>& freed) {
  const Merging merging = std::exchange(merging_, Merging::kExact);
  const ScopeGuard restoring([&] { merging_ = merging; });
  const Address end = range->end();
  Address clean = range->address;
  const auto make_ready_up_to = [&](Address boundary) {
    if (clean >= boundary) return;
    Range* const part = take_finished(range, {clean, boundary - clean});
    range = part->above;
    give(part, {});
  };
  for (const Extent extent : freed) {
    if (extent.address >= end) break;
    make_ready_up_to(extent.address);
    clean = std::max(clean, extent.end());
  }
  make_ready_up_to(end);
}

void Heap::for_each_free_part(const std::function<void(Extent, Fence)>& visit) const {
  ready_.for_each([&](const Range* range) { visit(range->extent(), {}); });
  for (const PendingRanges* pending : listed_) {
    const auto freed = pending->log.freed_after(pending->queue->finished());
    pending->index.for_each([&](const Range* range) {
      if (!freed) return visit(range->extent(), range->fence);
      Address done = range->address;
      const auto visit_up_to = [&](Address boundary, Fence fence) {
        boundary = std::min(boundary, range->end());
        if (done < boundary) visit({done, boundary - done}, fence);
        done = std::max(done, boundary);
      };
      for (const Extent extent : *freed) {
        visit_up_to(extent.address, {});
        visit_up_to(extent.end(), range->fence);
      }
      visit_up_to(range->end(), {});
    });
  }
}

std::size_t Heap::fenced_bytes(const Timeline* except) const {
  std::size_t bytes = 0;
  for (const PendingRanges* pending : listed_) {
    if (pending->queue != except) bytes += pending->index.bytes();
  }
  return bytes;
}

std::size_t Heap::whole_device_bytes() const {
  std::size_t bytes = 0;
  for (const PendingRanges* pending : listed_) {
    if (pending->queue->is_whole_device()) bytes += pending->index.bytes();
  }
  return bytes;
}

void Heap::add_region(Extent region, Zone zone, bool is_mapped, std::size_t least_block) {
  records_.reserve(1);
  if (is_mapped) {
    regions_.emplace_back(region);
  } else if (least_block != 0) {
    selective_regions_[region.end()] = {region.size, least_block};
  }
  Range* const gap = records_.take();
  *gap = Range{};
  gap->address = region.address;
  gap->size = region.size;
  gap->zone = zone;
  gap->region = is_mapped ? static_cast<std::uint32_t>(regions_.size()) : 0;
  gaps_.push_front(gap);
}

std::size_t Heap::backed_bytes_for(std::size_t size) const {
  std::size_t bytes = backed_bytes_;
  for (const auto& [end, region] : selective_regions_) {
    if (size < region.least_block) bytes = less_or_zero(bytes, region.size);
  }
  return bytes;
}

std::size_t Heap::bytes_outgrown_by(std::size_t size) const {
  std::size_t bytes = 0;
  const auto count = [&](const Range* range) {
    if (range->size < size && admits(*range, size)) bytes += range->size;
  };
  ready_.for_each(count);
  for (const PendingRanges* pending : listed_) pending->index.for_each(count);
  return bytes;
}

std::optional<Heap::Growth> Heap::plan_growth(Layout layout, Zone zone,
                                              const ReuseFilter& filter) const {
  std::optional<Growth> best;
  for (const Range* gap = gaps_.front(); gap != nullptr; gap = gap->next) {
    if (gap->zone != zone) continue;
    const Extent block = place(layout, last_free_beside(gap, &Range::below, filter)->address);
    const std::size_t bytes = std::max(block.end(), gap->address + 1) - gap->address;
    if (bytes <= gap->size) keep_least(best, Growth{gap->extent(), bytes, block, bytes});
  }
  return best;
}

std::optional<Heap::Growth> Heap::plan_bridge(Layout layout, Zone zone, const ReuseFilter& filter,
                                              std::size_t granule) const {
  std::optional<Growth> best = plan_growth(layout, zone, filter);
  for (const Range* gap = gaps_.front(); gap != nullptr; gap = gap->next) {
    if (gap->zone != zone) continue;
    const Address low = last_free_beside(gap, &Range::below, filter)->address;
    keep_least(best, bridge(gap, place(layout, low), filter, granule));
    const Address high = last_free_beside(gap, &Range::above, filter)->end();
    const Address start =
        round_down(less_or_zero(high, layout.size), std::max(layout.alignment, granule));
    if (start > gap->address) keep_least(best, bridge(gap, {start, layout.size}, filter, granule));
  }
  return best;
}

Range* Heap::fill_gap(Extent extent) {
  Range* range = gaps_.front();
  while (!range->extent().contains(extent.address)) range = range->next;
  if (range->size > extent.size) records_.reserve(2);
  if (range->region != 0) regions_[range->region - 1].extend_to(extent.end());
  backed_bytes_ += extent.size;
  taken_bytes_ += extent.size;
  if (range->address < extent.address) {
    range = split(range, extent.address);
  } else {
    gaps_.remove(range);
  }
  if (range->size > extent.size) gaps_.push_front(split(range, extent.end()));
  range->state = State::kTaken;
  return range;
}

void Heap::remove_region(Range* range) noexcept {
  selective_regions_.erase(range->end());
  backed_bytes_ -= range->size;
  taken_bytes_ -= range->size;
  records_.give(range);
}

void Heap::make_gap(Range* range) noexcept {
  backed_bytes_ -= range->size;
  taken_bytes_ -= range->size;
  if (range->above != nullptr && range->above->state == State::kGap) {
    gaps_.remove(range->above);
    absorb_above(range);
  }
  if (range->below != nullptr && range->below->state == State::kGap) {
    absorb_above(range->below);
    return;
  }
  range->state = State::kGap;
  gaps_.push_front(range);
}

// Returns the upper part, which has the same state and fence and is in no list.
Range* Heap::split(Range* range, Address boundary) noexcept {
  assert(range->address < boundary && boundary < range->end());
  Range* const upper = records_.take();
  upper->address = boundary;
  upper->size = range->end() - boundary;
  upper->below = range;
  upper->above = range->above;
  upper->fence = range->fence;
  upper->state = range->state;
  upper->zone = range->zone;
  upper->region = range->region;
  if (upper->above != nullptr) upper->above->below = upper;
  range->above = upper;
  range->size -= upper->size;
  return upper;
}

void Heap::absorb_above(Range* range) noexcept {
  Range* const upper = range->above;
  range->size += upper->size;
  range->above = upper->above;
  if (range->above != nullptr) range->above->below = range;
  records_.give(upper);
}

void Heap::check_invariants() const {
  std::size_t bytes = 0;
  std::size_t count = 0;
  const auto check_links = [](const Range& range) {
    check_invariant(range.size != 0, "no range is empty");
    check_invariant(range.above == nullptr ||
                        (range.above->below == &range && range.above->address == range.end()),
                    "neighbours touch, and point to each other");
  };
  const auto check_index = [&](const SizeIndex& index, const PendingRanges* pending) {
    index.for_each([&](const Range* range) {
      check_links(*range);
      check_invariant(is_free(range), "only free ranges are indexed");
      const Fence fence = range->fence;
      check_invariant(pending == nullptr
                          ? fence.timeline == nullptr
                          : fence.timeline == pending->queue && fence.epoch >= pending->oldest,
                      "a range is indexed under its fence");
      check_invariant(
          pending != nullptr || !is_free(range->above) || range->above->fence.timeline != nullptr,
          "ready neighbours have merged");
      bytes += range->size;
      ++count;
    });
  };
  check_index(ready_, nullptr);
  for (const PendingRanges* pending : listed_) check_index(pending->index, pending);
  check_invariant(bytes == free_bytes() && count == free_range_count_,
                  "all free memory is indexed");
  for (const Range* gap = gaps_.front(); gap != nullptr; gap = gap->next) check_links(*gap);
}

}  // namespace streampool::engine
