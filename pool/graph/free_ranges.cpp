#include "pool/graph/free_ranges.hpp"

#include <algorithm>
#include <iterator>
#include <new>

#include "pool/base/scope_guard.hpp"

namespace streampool::engine {

void FreeRanges::add(Range range) {
  const Extent extent = range.extent;
  if (extent.size == 0) return;
  by_address_.emplace(extent.address, std::move(range));
  ScopeGuard adding([&] { by_address_.erase(extent.address); });
  by_size_.emplace(extent.size, extent.address);
  adding.dismiss();
}

FreeRanges::Range FreeRanges::remove(Ranges::iterator range) {
  by_size_.erase({range->second.extent.size, range->first});
  return std::move(by_address_.extract(range).mapped());
}

void FreeRanges::add_and_merge(Range range, const Position& position) {
  const Address address = range.extent.address;
  add(std::move(range));
  merge_with_next(by_address_.find(address), position);
  const auto added = by_address_.find(address);
  if (added != by_address_.begin()) merge_with_next(std::prev(added), position);
}

void FreeRanges::merge(const Position& position) {
  for (auto range = by_address_.begin(); range != by_address_.end();) {
    range = merge_with_next(range, position);
  }
}

// Gives the merged range, or else the next.
FreeRanges::Ranges::iterator FreeRanges::merge_with_next(Ranges::iterator range,
                                                         const Position& position) {
  const auto next = std::next(range);
  if (next == by_address_.end() || range->second.extent.end() != next->first ||
      range->second.region != next->second.region ||
      range->second.is_subpage != next->second.is_subpage ||
      !position.follows(range->second.hazard) || !position.follows(next->second.hazard)) {
    return next;
  }
  Range merged = remove(range);
  const Range upper = remove(next);
  const Address address = merged.extent.address;
  merged.extent.size += upper.extent.size;
  merged.hazard.add(upper.hazard);
  if (merged.hazard.nodes.size() > 1) position.summarize(merged.hazard);
  add(std::move(merged));
  return by_address_.find(address);
}

std::optional<FreeRanges::Range> FreeRanges::take(std::size_t size, std::size_t alignment,
                                                  const Position& position, bool is_subpage_only) {
  for (auto fit = by_size_.lower_bound({size, 0}); fit != by_size_.end(); ++fit) {
    const auto range = by_address_.find(fit->second);
    if (is_subpage_only && !range->second.is_subpage) continue;
    const Extent part{round_up(range->first, alignment), size};
    if (part.end() <= range->second.extent.end() && position.follows(range->second.hazard)) {
      return cut(remove(range), part);
    }
  }
  return std::nullopt;
}

FreeRanges::Range FreeRanges::take_at(Extent extent) {
  Range taken{.extent = {extent.address, 0}};
  while (taken.extent.size < extent.size) {
    const Address start = taken.extent.end();
    const auto above = by_address_.upper_bound(start);
    // Only a lack of host memory can have lost a range.
    if (above == by_address_.begin() || !std::prev(above)->second.extent.contains(start)) {
      throw std::bad_alloc();
    }
    Range range = remove(std::prev(above));
    const std::size_t size = std::min(range.extent.end(), extent.end()) - start;
    const Range part = cut(std::move(range), {start, size});
    taken.extent.size += size;
    taken.region = part.region;
    taken.is_subpage = part.is_subpage;
    taken.hazard.add(part.hazard);
  }
  return taken;
}

// What lies on either side of `part` stays free.
FreeRanges::Range FreeRanges::cut(Range range, Extent part) {
  const Extent whole = std::exchange(range.extent, part);
  add({{whole.address, part.address - whole.address},
       range.region,
       range.hazard,
       range.is_subpage});
  add({{part.end(), whole.end() - part.end()}, range.region, range.hazard, range.is_subpage});
  return range;
}

void FreeRanges::forget(CaptureId capture) {
  for (auto& [address, range] : by_address_) range.hazard.forget(capture);
}

}  // namespace streampool::engine
