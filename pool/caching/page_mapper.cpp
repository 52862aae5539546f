#include "pool/caching/page_mapper.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/failure.hpp"
#include "pool/base/invariant.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {

PageMapper::PageMapper(const PoolContext& context, const Settings& settings, Owner& owner,
                       Quota& quota, CentralHeap& central, Reclaimer& reclaimer,
                       LoadMonitor& monitor)
    : device_(context.device),
      queues_(device_.backend().queues()),
      quota_(quota),
      central_(central),
      reclaimer_(reclaimer),
      monitor_(monitor),
      max_wait_(settings.max_wait),
      pages_(context, settings.mapping, quota, owner),
      planner_(context.kind, round_up(settings.min_growth, kMinPage)) {
  review_headroom(0);
}

// Other threads go on while the driver works, and may take what a round has added or counted on.
// Then there is another round.
Block* PageMapper::take_or_grow(Miss& miss, SearchOptions options) {
  const LockGuard lock(mutex_);
  check_not_paused();
  const ScopeGuard counting(
      [&, before = driver_calls()] { miss.cost.driver_calls += driver_calls() - before; });
  // Under a finished fence of the queue's own, new memory merges with what the queue has freed.
  // With no search, though, other queues would not find the rest of it.
  const Fence fence = options.effort == Arena::Effort::kQuick ? Fence{} : Fence{&miss.queue, 0};
  // One move covers all the gaps under a block. A second could undo the first, and so on for ever.
  bool has_moved = false;
  for (;;) {
    auto [block, plan] = central_.take_or_plan(miss, options, pages_, planner_);
    if (block == nullptr) {
      if (plan.replaces_idle && !release_idle_for(plan)) continue;
      if (plan.moved_bytes != 0 && !std::exchange(has_moved, true)) {
        poll_before_move(plan.moved_bytes);
        if (Block* const finished = central_.take(miss, options)) return finished;
        release_for_move(plan);
      }
      const bool has_grown = grow(plan, miss.request.heap_layout(), fence);
      review_headroom(miss.request.layout().size);
      if (!has_grown) return nullptr;
    } else if (plan.window.pieces.empty()) {
      return block;
    } else if (stitch(*block, plan.window)) {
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
  // Only a new segment has its memory by now. The quota cannot tell, since overflow refunds the
  // pages that came home under a lock of its own.
  if (!plan.in_place && !pages_.has_reserved(gap->address)) {
    central_.add_memory(plan.zone, *gap, fence);
  } else {
    const std::size_t needed = plan.bytes_needed();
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
  growth_pause_.note_growth(less_or_zero(quota_.reserved(), reserved), queues_.now() - start);
  return true;
}

// Addresses to map pages into, or where there are none to be had, a segment.
std::optional<Extent> PageMapper::add_region(const GrowthPlan& plan, Layout whole) {
  const std::size_t wanted =
      policy::region_size(plan.zone, quota_.device_bytes(),
                          plan.heap_bytes + std::max(plan.layout.size, plan.min_bytes),
                          PageHeap::addresses_of_process());
  std::optional<Extent> region =
      can_map() ? pages_.reserve_region(plan.layout.size, wanted) : std::nullopt;
  const bool is_mapped = region.has_value();
  if (!is_mapped) region = pages_.allocate_segment(whole, plan.segment_bytes);
  if (!region) return std::nullopt;
  ScopeGuard allocating([&] {
    assume_held(mutex_);
    if (!is_mapped) pages_.release(*region);
  });
  central_.add_region(plan.zone, *region, is_mapped, plan.least_block);
  allocating.dismiss();
  return region;
}

// False if the request is to look in the main heap instead of growing its side zone.
bool PageMapper::release_idle_for(const GrowthPlan& plan) {
  const std::size_t bytes =
      std::max(plan.layout.size, can_map() ? plan.min_bytes : plan.segment_bytes);
  const bool is_side = is_side_zone(plan.zone);
  if (is_side && !can_map()) {
    central_.set_spill(policy::Spill::always());
    return false;
  }
  reclaimer_.reclaim(CentralHeap::Drain::kLargeBlocks, nullptr, DeviceEvent::kIfHarmless);
  const std::size_t released = release_idle(bytes, CentralHeap::Source::kLargestMainHoles);
  planner_.note_remapping(released / policy::kMaxSharedPage);
  if (!is_side || released != 0 || policy::may_side_zones_grow(quota_.headroom())) return true;
  central_.set_spill(policy::Spill::for_a_while());
  return false;
}

// Even on an idle queue a new event takes a moment, and the latest frees would never move. So the
// host gives it that moment, but no longer than growing would take.
void PageMapper::poll_before_move(std::size_t bytes) {
  PollDeadline deadline(queues_, std::min(max_wait_, policy::kIdleProbeTime));
  do {
    reclaimer_.reclaim(CentralHeap::Drain::kLargeBlocks, nullptr, DeviceEvent::kIfHarmless);
  } while (!central_.unfinished_work().empty() && deadline.pause(growth_pause_.limit(bytes)));
}

// The pool then grows by new pages, since the sizes of the old ones would seldom suit the gap.
void PageMapper::release_for_move(const GrowthPlan& plan) {
  std::vector<CentralHeap::IdlePages> idle = central_.take_pages_to_move(
      plan.moved_bytes, plan.in_place ? plan.in_place->place : Extent{}, pages_);
  std::size_t page_count = 0;
  for (const CentralHeap::IdlePages& one : idle) page_count += pages_.count_pages(one.pages);
  if (release(std::move(idle), /*may_block=*/false) == 0) return;
  planner_.note_move(page_count);
  ++moves_;
}

// Gives a block that was taken from the plan's pieces its one address, or else puts it back.
bool PageMapper::stitch(Block& block, const WindowPlan& plan) {
  ScopeGuard taking([&] { central_.put(&block); });
  if (plan.base == Window::kNone) {
    evict_windows(policy::windows_to_keep(quota_.reserved(), block.size));
  }
  bool is_mapped = map_window(block, plan);
  if (!is_mapped && plan.base == Window::kNone) {
    evict_windows({});
    is_mapped = map_window(block, plan);
  }
  if (!is_mapped) return false;
  taking.dismiss();
  // An extension by one page costs no more than the growth that it saves.
  planner_.note_remapping(plan.page_count - (plan.base != Window::kNone ? 1 : 0));
  ++stitches_;
  return true;
}

bool PageMapper::map_window(Block& block, const WindowPlan& plan) {
  const bool is_new = plan.base == Window::kNone;
  const std::optional<Extent> reservation =
      is_new ? pages_.reserve_window(plan.pieces, plan.addresses) : Extent{};
  if (!reservation) return false;
  Extent mapped;
  ScopeGuard mapping([&] {
    assume_held(mutex_);
    pages_.unmap_window(mapped, *reservation);
  });
  mapped = pages_.map_again(plan.pieces, is_new ? reservation->address : plan.base_end)
               .value_or(Extent{});
  if (mapped.size == 0) return false;
  const Windows::Mapped added{plan.pieces, plan.page_count, block.size};
  if (is_new) {
    const Address first = plan.pieces.front().address;
    const Address start = mapped.address + (first - pages_.page_at(first).address);
    BlockMap::prepare({start, 1});
    central_.add_window(*reservation, start, added, block);
  } else {
    central_.extend_window(plan.base, added, block);
  }
  mapping.dismiss();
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
  return release_idle(bytes, CentralHeap::Source::kAllHeaps);
}

std::size_t PageMapper::trim(std::size_t bytes) {
  const LockGuard lock(mutex_);
  const std::size_t before = quota_.reserved();
  release_idle(bytes, CentralHeap::Source::kAllHeaps);
  // Vacant pages are of no use to anyone.
  const std::size_t released = before - quota_.reserved();
  if (released != 0) planner_.note_trim(before, quota_.reserved(), /*is_whole=*/bytes >= before);
  return released;
}

Extent PageMapper::page_in_window(const Block& block, Address address) {
  const LockGuard lock(mutex_);
  // The last piece comes first.
  Address start = block.extent().end();
  const Range* piece = block.pieces;
  for (start -= piece->size; address < start; start -= piece->size) piece = piece->next;
  const Extent page = pages_.page_at(piece->address + (address - start));
  return {start + page.address - piece->address, page.size};
}

std::vector<Extent> PageMapper::pages() {
  const LockGuard lock(mutex_);
  return pages_.pages();
}

std::size_t PageMapper::release_idle(std::size_t bytes, CentralHeap::Source source) {
  if (are_pages_frozen_) return 0;
  return release(central_.take_idle_pages(bytes, source, pages_),
                 /*may_block=*/source == CentralHeap::Source::kAllHeaps);
}

std::size_t PageMapper::release(std::vector<CentralHeap::IdlePages> idle, bool may_block) {
  if (idle.empty()) return 0;
  ScopeGuard taking([&] {
    for (const CentralHeap::IdlePages& one : idle) central_.put_back(one);
  });
  // Nobody has asked for this, so it must not wait for work that may in turn await this thread.
  if (!may_block && pages_.has_segments() && pages_.blocks_to_release() && !device_.is_idle()) {
    return 0;
  }
  std::ranges::sort(idle, {}, [](const CentralHeap::IdlePages& one) { return one.pages.address; });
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
  check_not_paused();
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

void PageMapper::set_paused(bool is_paused) {
  const LockGuard lock(mutex_);
  is_paused_ = is_paused;
}

void PageMapper::check_not_paused() const {
  if (!is_paused_) return;
  throw Failure(Failure::Cause::kInvalidArgument,
                "the pool is paused, and allocates nothing until it is resumed");
}

void PageMapper::set_frozen(bool are_pages_frozen) {
  const LockGuard lock(mutex_);
  are_pages_frozen_ = are_pages_frozen;
}

void PageMapper::with_pages(const std::function<void(PageHeap&)>& call) {
  const LockGuard lock(mutex_);
  const ScopeGuard changing([&] {
    assume_held(mutex_);
    review_headroom(0);
  });
  call(pages_);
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
  central_.set_spill(policy::spill(quota_.headroom(), can_map(), planner_.min_growth()));
}

void PageMapper::check_invariants() {
  const LockGuard lock(mutex_);
  const std::size_t bytes = pages_.count_bytes();
  check_invariant(central_.check_invariants() == bytes + adopted_bytes_,
                  "the heaps hold the pages");
  const std::size_t own = bytes - pages_.vacant_bytes() - pages_.foreign_bytes();
  check_invariant(own + retired_.bytes() <= quota_.reserved(), "the quota counts all memory");
  check_invariant(is_paused_ || are_pages_frozen_ || pages_.vacant_bytes() == 0,
                  "pages are vacant only in a pause or a move");
}

}  // namespace streampool::engine
