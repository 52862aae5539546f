#include "pool/caching/page_mapper.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/invariant.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/heap/block_map.hpp"

namespace streampool::engine {

PageMapper::PageMapper(const PoolContext& context, const Settings& settings, Owner& owner,
                       Quota& quota, CentralHeap& central, Reclaimer& reclaimer,
                       LoadMonitor& monitor)
    : queues_(context.device.backend().queues()),
      min_growth_(round_up(settings.min_growth, kMinPage)),
      quota_(quota),
      central_(central),
      reclaimer_(reclaimer),
      monitor_(monitor),
      pages_(context, settings.mapping, quota, owner) {
  review_headroom(0);
}

// Other threads go on while the driver works, and may take what a round has added or counted on.
// Then there is another round.
Block* PageMapper::take_or_grow(Miss& miss, SearchOptions options) {
  const LockGuard lock(mutex_);
  const ScopeGuard counting(
      [&, before = driver_calls()] { miss.cost.driver_calls += driver_calls() - before; });
  // Under a finished fence of the queue's own, new memory merges with what the queue has freed.
  // With no search, though, other queues would not find the rest of it.
  const Fence fence = options.effort == Arena::Effort::kQuick ? Fence{} : Fence{&miss.queue, 0};
  for (;;) {
    auto [block, plan] = central_.take_or_plan(miss, options, pages_, min_growth_);
    if (block == nullptr) {
      const bool has_grown = grow(plan, miss.request.heap_layout(), fence);
      review_headroom(miss.request.layout().size);
      if (!has_grown) return nullptr;
    } else if (plan.pieces.empty()) {
      return block;
    } else if (stitch(*block, std::move(plan.pieces))) {
      ++miss.cost.stitches;
      return block;
    } else {
      miss.goal = policy::GrowthGoal::kNoWindow;
    }
  }
}

// A segment cannot be stitched, so one has to hold the `whole` request.
bool PageMapper::grow(const GrowthPlan& plan, Layout whole, Fence fence) {
  const std::size_t reserved = quota_.reserved();
  const std::chrono::nanoseconds start = queues_.now();
  const std::optional<Extent> gap = plan.in_place ? plan.in_place->gap : add_region(plan, whole);
  if (!gap) return false;
  // Only a new segment has its memory by now.
  if (quota_.reserved() != reserved) {
    central_.add_memory(plan.zone, *gap, fence);
  } else {
    const std::size_t needed = plan.in_place ? plan.in_place->bytes : plan.layout.size;
    const std::size_t ample = std::min(plan.min_bytes, gap->size);
    std::optional<Extent> pages;
    if (ample > round_up(needed, kMinPage))
      pages = pages_.map_pages(*gap, ample, plan.largest_page);
    // Others may have taken the room that the plan counted on.
    if (!pages) pages = pages_.map_pages(*gap, needed, plan.largest_page);
    if (!pages) return false;
    ScopeGuard mapping([&] {
      assume_held(mutex_);
      pages_.release(*pages);
    });
    central_.add_memory(plan.zone, *pages, fence);
    mapping.dismiss();
  }
  growth_pause_.note_growth(quota_.reserved() - reserved, queues_.now() - start);
  return true;
}

// Addresses to map pages into, or where there are none to be had, a segment.
std::optional<Extent> PageMapper::add_region(const GrowthPlan& plan, Layout whole) {
  const std::size_t wanted =
      policy::region_size(plan.zone, quota_.device_bytes(),
                          plan.zone_bytes + std::max(plan.layout.size, plan.min_bytes),
                          PageHeap::addresses_of_process());
  std::optional<Extent> region =
      can_map() ? pages_.reserve_region(plan.layout.size, wanted) : std::nullopt;
  const bool is_mapped = region.has_value();
  if (!is_mapped)
    region = pages_.allocate_segment(whole, policy::segment_size(plan.zone_bytes, plan.min_bytes));
  if (!region) return std::nullopt;
  ScopeGuard allocating([&] {
    assume_held(mutex_);
    if (!is_mapped) pages_.release(*region);
  });
  central_.add_region(plan.zone, *region, is_mapped);
  allocating.dismiss();
  return region;
}

// Gives a block that was taken from `pieces` its one address, or else puts it back.
bool PageMapper::stitch(Block& block, std::vector<Extent> pieces) {
  ScopeGuard taking([&] { central_.put(&block); });
  evict_windows(policy::windows_to_keep(quota_.reserved(), block.size));
  std::optional<Extent> addresses = pages_.map_window(pieces);
  if (!addresses) {
    evict_windows({});
    addresses = pages_.map_window(pieces);
  }
  if (!addresses) return false;
  ScopeGuard mapping([&] {
    assume_held(mutex_);
    pages_.unmap_window(*addresses, *addresses);
  });
  central_.add_window(*addresses, std::move(pieces), block);
  mapping.dismiss();
  taking.dismiss();
  ++stitches_;
  return true;
}

void PageMapper::evict_windows(policy::WindowUsage bound) {
  if (!central_.window_usage().exceeds(bound)) return;
  reclaimer_.reclaim(CentralHeap::Drain::kLargeBlocks, nullptr, DeviceEvent::kIfHarmless);
  for (const auto [mapped, reservation] : central_.evict_windows(bound))
    pages_.unmap_window(mapped, reservation);
}

void PageMapper::adopt(Extent memory) {
  const LockGuard lock(mutex_);
  BlockMap::prepare(memory);
  quota_.set_limit(memory.size);
  quota_.try_charge(memory.size);
  quota_.note_growth();
  central_.add_region(Zone::kMain, memory, /*is_mapped=*/false);
  central_.add_memory(Zone::kMain, memory, {});
  adopted_bytes_ = memory.size;
  review_headroom(0);
}

PageMapper::Idle PageMapper::gather_idle() {
  reclaimer_.reclaim(CentralHeap::Drain::kAllBlocks, nullptr, DeviceEvent::kNeeded);
  // Pages on their way to or from the driver would count as neither free nor headroom.
  const LockGuard lock(mutex_);
  return {central_.consolidate(), quota_.headroom(Quota::Bound::kLimit)};
}

std::size_t PageMapper::shrink(std::size_t bytes) {
  const LockGuard lock(mutex_);
  std::vector<CentralHeap::IdlePages> idle = central_.take_idle_pages(bytes, pages_);
  if (idle.empty()) return 0;
  ScopeGuard taking([&] {
    for (const CentralHeap::IdlePages& one : idle) central_.put_back(one);
  });
  std::ranges::reverse(idle);
  std::vector<Extent> doomed(idle.size());
  std::ranges::transform(idle, doomed.begin(), &CentralHeap::IdlePages::pages);
  for (const auto [mapped, reservation] : central_.cut_windows_at(doomed))
    pages_.unmap_window(mapped, reservation);
  taking.dismiss();

  std::size_t released = 0;
  for (const CentralHeap::IdlePages& one : idle) {
    central_.remove(one, /*is_whole_region=*/pages_.release(one.pages));
    released += one.pages.size;
  }
  review_headroom(0);
  central_.note_shrinking();
  return released;
}

void PageMapper::release_all() noexcept {
  const LockGuard lock(mutex_);
  pages_.release_all();
}

std::optional<Extent> PageMapper::allocate_unpooled(Layout layout, bool releases_first,
                                                    Misses& cost) {
  const LockGuard lock(mutex_);
  const std::uint64_t before = driver_calls();
  if (releases_first) retired_.release_finished(pages_.segments());
  const std::optional<Extent> segment = pages_.allocate_unpooled(layout);
  cost.driver_calls += driver_calls() - before;
  review_headroom(0);
  return segment;
}

std::size_t PageMapper::release_retired() {
  if (retired_.bytes() == 0) return 0;
  const LockGuard lock(mutex_);
  return retired_.release_finished(pages_.segments());
}

void PageMapper::set_limit(std::size_t limit) {
  const LockGuard lock(mutex_);
  quota_.set_limit(limit);
  review_headroom(0);
}

void PageMapper::reset_peak() {
  const LockGuard lock(mutex_);
  quota_.reset_peak();
}

void PageMapper::review_headroom(std::size_t next_growth) {
  monitor_.review_headroom(next_growth);
  central_.allow_side_zones_to_grow(policy::may_side_zones_grow(quota_.headroom()));
}

void PageMapper::check_invariants() {
  const LockGuard lock(mutex_);
  const std::size_t bytes = pages_.count_bytes();
  check_invariant(central_.check_invariants() == bytes + adopted_bytes_,
                  "the heaps hold the pages");
  check_invariant(bytes + retired_.bytes() <= quota_.reserved(), "the quota counts all memory");
}

}  // namespace streampool::engine
