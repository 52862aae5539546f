#include "pool/caching/central_heap.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "pool/base/scope_guard.hpp"
#include "pool/heap/block_map.hpp"

namespace streampool::engine {
namespace {

using IdlePages = CentralHeap::IdlePages;

void add_idle_pages(std::vector<IdlePages>& idle, Heap& heap, Heap::Scope scope,
                    const PageHeap& pages) {
  heap.for_each_finished(scope, [&](Range* range) {
    const Extent whole = pages.whole_pages(range->extent());
    if (whole.size != 0) idle.push_back({range, whole});
  });
  heap.reserve_takes(idle.size());
}

// The fewest of a hole's pages that make up `bytes`, or all of them.
using ChoosePages = Extent (*)(const IdlePages& hole, std::size_t bytes, const PageHeap& pages);

Extent top_pages(const IdlePages& hole, std::size_t bytes, const PageHeap& pages) {
  const Address end = hole.pages.end();
  const Address start = pages.page_at(end - std::min(bytes, hole.pages.size)).address;
  return {start, end - start};
}

// From the end at which less of the hole lies in a page that has to stay.
Extent pages_that_strand_least(const IdlePages& hole, std::size_t bytes, const PageHeap& pages) {
  const auto [start, size] = hole.pages;
  if (start - hole.range->address >= hole.range->end() - hole.pages.end())
    return top_pages(hole, bytes, pages);
  return {start, pages.page_at(start + std::min(bytes, size) - 1).end() - start};
}

// Leaves in `idle` only what it has taken.
void take_in_order(std::vector<IdlePages>& idle, std::size_t bytes, ChoosePages choose,
                   Heaps& heaps, const PageHeap& pages) {
  auto next = idle.begin();
  for (; next != idle.end() && bytes != 0; ++next) {
    next->pages = choose(*next, bytes, pages);
    next->range = heaps[next->range->zone].take_finished(next->range, next->pages);
    bytes = less_or_zero(bytes, next->pages.size);
  }
  idle.erase(next, idle.end());
}

}  // namespace

void CentralHeap::add_queue(Timeline& queue, bool is_among_many) {
  const LockGuard lock(lock_);
  arena_.add_queue(queue, is_among_many);
}

void CentralHeap::prepare_for_cut(FreeLists& lists) noexcept {
  const LockGuard lock(lock_);
  drain_before_cut(lists);
  lists.report(usage_);
}

void CentralHeap::drain(FreeLists& lists, Drain drain) noexcept {
  const LockGuard lock(lock_);
  lists.drain_large(arena_);
  if (drain == Drain::kAllBlocks) lists.drain_small(arena_);
  lists.report(usage_);
}

std::size_t CentralHeap::halve(FreeLists& lists, BucketIndex bucket) noexcept {
  const LockGuard lock(lock_);
  lists.report(usage_);
  return lists.halve_small(bucket, arena_);
}

void CentralHeap::deallocate_multi_fence(FreeLists& lists, Block& block, FenceSet fences,
                                         BlockMetadata& metadata) {
  const LockGuard lock(lock_);
  arena_.reserve_multi_fence();
  lists.count_free(block);
  lists.report(usage_);
  metadata.forget(block);
  arena_.put_multi_fence(&block, std::move(fences));
}

void CentralHeap::report(FreeLists& lists) noexcept {
  const LockGuard lock(lock_);
  lists.report(usage_);
}

ReuseFilter CentralHeap::make_filter(Timeline& queue, SearchOptions options) const {
  if (!options.may_wait || queue.is_host()) return ReuseFilter(queue);
  return ReuseFilter::with_waits(queue, family_.slot_count());
}

Block* CentralHeap::take(Miss& miss, SearchOptions options) {
  for (;;) {
    ReuseFilter filter = make_filter(miss.queue, options);
    LockGuard lock(lock_);
    Block* blocks = arena_.take(miss.request, filter, options.effort);
    const bool fits = blocks != nullptr;
    // Once the queue has waited for them, blocks of several queues can merge under its own fence.
    if (!fits && filter.reaches_others()) {
      blocks = arena_.take_multi_fence(miss.request.heap_layout().size, filter, options.effort);
    }
    lock.unlock();
    if (blocks == nullptr) return nullptr;
    await(blocks, filter, miss.cost);
    if (fits) return blocks;
    lock.lock();
    while (blocks != nullptr) arena_.put(std::exchange(blocks, blocks->next));
  }
}

std::pair<Block*, GrowthPlan> CentralHeap::take_or_plan(Miss& miss, SearchOptions options,
                                                        const PageHeap& pages,
                                                        GrowthPlanner& planner) {
  ReuseFilter filter = make_filter(miss.queue, options);
  GrowthPlan plan;
  LockGuard lock(lock_);
  Block* block = arena_.take(miss.request, filter, options.effort);
  if (block == nullptr) {
    plan = planner.plan(arena_, pages, {miss.request, filter, miss.goal, options.effort});
  }
  if (const WindowPlan& window = plan.window; !window.pieces.empty()) {
    Window* const base = window.base != Window::kNone ? &arena_.windows()[window.base] : nullptr;
    std::vector<Extent> pieces = base != nullptr ? base->pieces : std::vector<Extent>();
    pieces.insert(pieces.end(), window.pieces.begin(), window.pieces.end());
    block = arena_.take_pieces(pieces, miss.request.layout().size, filter);
  }
  lock.unlock();
  if (block != nullptr) await(block, filter, miss.cost);
  return {block, std::move(plan)};
}

// Makes the queue wait for the work on the blocks, after which its own fence covers them.
void CentralHeap::await(Block* blocks, const ReuseFilter& filter, Misses& cost) {
  ScopeGuard taking([&] {
    FenceSet fences = filter.awaited();
    fences.add(filter.own());
    const LockGuard lock(lock_);
    while (blocks != nullptr) arena_.put_multi_fence(std::exchange(blocks, blocks->next), fences);
  });
  Fence ordered = filter.own();
  if (!filter.awaited().empty()) {
    for (const Fence fence : filter.awaited()) filter.queue().wait_for(fence);
    ordered = filter.queue().cover_wait();
    ++waits_;
    ++cost.waits;
  }
  taking.dismiss();
  for (; blocks != nullptr; blocks = blocks->next) blocks->fence = ordered;
}

void CentralHeap::put(Block* block) noexcept {
  const LockGuard lock(lock_);
  arena_.put(block);
}

void CentralHeap::put(Block* block, FenceSet fences) {
  const LockGuard lock(lock_);
  for (const Fence fence : fences) arena_.add_queue(*fence.timeline);
  arena_.put_multi_fence(block, std::move(fences));
}

void CentralHeap::prepare_to_put(const FenceSet& fences) {
  const LockGuard lock(lock_);
  for (const Fence fence : fences) arena_.add_queue(*fence.timeline);
  arena_.reserve_multi_fence();
}

std::vector<Fence> CentralHeap::unfinished_work() {
  const LockGuard lock(lock_);
  return arena_.unfinished_work();
}

void CentralHeap::settle(Heap::Merging merging) noexcept {
  const LockGuard lock(lock_);
  arena_.settle(merging);
}

bool CentralHeap::narrow_fences(const Timeline& queue) {
  const LockGuard lock(lock_);
  const std::size_t pending = arena_.pending_bytes(&queue);
  if (pending != 0) arena_.narrow_fences();
  return arena_.pending_bytes(&queue) != pending;
}

bool CentralHeap::has_large_pending(const Timeline& except) {
  const LockGuard lock(lock_);
  return arena_.has_large_pending(&except);
}

std::size_t CentralHeap::turnover() {
  const LockGuard lock(lock_);
  return arena_.turnover();
}

std::size_t CentralHeap::side_bytes() {
  const LockGuard lock(lock_);
  return arena_.heaps().sum(&Heap::backed_bytes) - arena_.heaps()[Zone::kMain].backed_bytes();
}

policy::Backlog CentralHeap::backlog(const Miss& miss) {
  const LockGuard lock(lock_);
  peak_in_use_ = std::max(peak_in_use_, less_or_zero(quota_.reserved(), arena_.free_bytes()));
  // The request has missed, so any free slot for it awaits another queue.
  const std::size_t slots =
      miss.request.is_small() ? arena_.slabs().free_bytes(miss.request.bucket()) : 0;
  return {arena_.pending_bytes(&miss.queue) + slots, arena_.free_bytes(), peak_in_use_};
}

std::optional<CentralHeap::DeviceBacklog> CentralHeap::device_backlog(const Timeline* except) {
  const LockGuard lock(lock_);
  if (!arena_.awaits_device(except)) return std::nullopt;
  const bool is_framework = except != nullptr && except->is_framework();
  return DeviceBacklog{is_framework ? arena_.returning_bytes(*except) : 0,
                       arena_.whole_device_bytes()};
}

CentralHeap::Idle CentralHeap::consolidate() {
  const LockGuard lock(lock_);
  arena_.settle(arena_.heaps()[Zone::kMain].merging(), Heap::Scope::kAll);
  arena_.dismantle_empty_slabs();
  arena_.narrow_fences();
  return {.free_bytes = arena_.free_bytes() + arena_.held_back_slab_bytes(),
          .pending_bytes = arena_.pending_bytes(nullptr),
          .is_work_pending = !arena_.unfinished_work().empty()};
}

std::pair<std::size_t, std::size_t> CentralHeap::restart_peaks() {
  const LockGuard lock(lock_);
  arena_.dismantle_empty_slabs();  // They would count as needed.
  std::size_t held = 0;
  std::size_t needed = 0;
  for (Heap& heap : arena_.heaps()) {
    held += heap.backed_bytes();
    needed += policy::bytes_to_keep(heap.restart_peak());
  }
  return {held, needed};
}

void CentralHeap::add_region(Zone zone, Extent region, bool is_mapped, std::size_t least_block) {
  const LockGuard lock(lock_);
  arena_.add_region(region, zone, is_mapped, least_block);
}

void CentralHeap::admit_all() {
  const LockGuard lock(lock_);
  arena_.heaps()[Zone::kMain].admit_all();
}

void CentralHeap::add_memory(Zone zone, Extent memory, Fence fence) {
  const LockGuard lock(lock_);
  Heap& heap = arena_.heaps()[zone];
  heap.give(heap.fill_gap(memory), fence);
}

void CentralHeap::set_spill(policy::Spill spill) {
  const LockGuard lock(lock_);
  arena_.set_spill(spill);
}

std::vector<CentralHeap::IdlePages> CentralHeap::take_idle_pages(std::size_t bytes, Source source,
                                                                 const PageHeap& pages) {
  const bool is_all = source == Source::kAllHeaps;
  std::vector<IdlePages> idle;
  const LockGuard lock(lock_);
  for (Heap& heap : arena_.heaps()) {
    if (!is_all && &heap != &arena_.heaps()[Zone::kMain]) continue;
    if (!is_all) heap.narrow_fences();
    add_idle_pages(idle, heap, is_all ? Heap::Scope::kAll : Heap::Scope::kLargest, pages);
  }
  // From the top down, so that what stays is in one piece.
  std::ranges::sort(idle, std::greater(),
                    [](const IdlePages& one) { return one.range->position(); });
  take_in_order(idle, bytes, top_pages, arena_.heaps(), pages);
  return idle;
}

std::vector<CentralHeap::IdlePages> CentralHeap::take_pages_to_move(std::size_t bytes,
                                                                    Extent spared,
                                                                    const PageHeap& pages) {
  std::vector<IdlePages> idle;
  const LockGuard lock(lock_);
  arena_.narrow_fences();
  for (Heap& heap : arena_.heaps()) add_idle_pages(idle, heap, Heap::Scope::kLargest, pages);
  std::erase_if(idle, [&](const IdlePages& one) {
    return one.range->address < spared.end() && spared.address < one.range->end();
  });
  // The side zones' pages are small, and so cost the most to move. What a hole leaves behind is cut
  // off by the new gap, and serves only small blocks.
  std::ranges::sort(idle, {}, [](const IdlePages& one) {
    return std::tuple(is_side_zone(one.range->zone), one.range->size - one.pages.size,
                      one.range->position());
  });
  take_in_order(idle, bytes, pages_that_strand_least, arena_.heaps(), pages);
  return idle;
}

void CentralHeap::put_back(const IdlePages& idle) noexcept {
  const LockGuard lock(lock_);
  arena_.heaps().give(idle.range, {});
}

void CentralHeap::remove(const IdlePages& idle, bool is_whole_region) noexcept {
  const LockGuard lock(lock_);
  Heap& heap = arena_.heaps()[idle.range->zone];
  is_whole_region ? heap.remove_region(idle.range) : heap.make_gap(idle.range);
}

void CentralHeap::note_shrinking() noexcept {
  const LockGuard lock(lock_);
  peak_in_use_ = std::min(peak_in_use_, quota_.reserved());
}

void CentralHeap::add_window(Extent reservation, Address start, const Windows::Mapped& mapped,
                             Block& block) {
  const LockGuard lock(lock_);
  arena_.move_into(arena_.windows().add(reservation, start, mapped), block);
}

void CentralHeap::extend_window(Window::Id id, const Windows::Mapped& mapped, Block& block) {
  const LockGuard lock(lock_);
  arena_.windows().extend(id, mapped);
  arena_.move_into(arena_.windows()[id], block);
}

policy::WindowUsage CentralHeap::window_usage() {
  const LockGuard lock(lock_);
  return arena_.windows().usage();
}

std::vector<Windows::Closed> CentralHeap::evict_windows(policy::WindowUsage bound) {
  const LockGuard lock(lock_);
  return arena_.windows().evict(bound);
}

std::vector<Windows::Closed> CentralHeap::cut_windows_at(const std::vector<Extent>& pages) {
  const LockGuard lock(lock_);
  return arena_.windows().cut_at(pages);
}

Block& CentralHeap::split(Block& block, Address boundary) {
  const LockGuard lock(lock_);
  return arena_.split(block, boundary);
}

// Under the lock, since a snapshot reads the fences of live blocks.
void CentralHeap::set_fence(Block& block, Fence fence) noexcept {
  const LockGuard lock(lock_);
  block.fence = fence;
}

std::optional<Extent> CentralHeap::find_containing(Address address) {
  const std::optional<RegionMap::Region> region = RegionMap::find(address);
  if (!region || region->owner != &owner_) return std::nullopt;
  // The lock keeps a block's record from going. The search is too long to hold it for.
  for (Address probe = address;
       (probe = BlockMap::nearest_entry(probe, region->extent.address)) != 0;) {
    const LockGuard lock(lock_);
    const Block* const block = BlockMap::find(probe);
    if (block != nullptr && block->owner == &owner_ && block->address <= address) {
      if (!block->is_live || !block->extent().contains(address)) break;
      return Extent{block->address, block->requested};
    }
    if (round_down(probe, kSlabStep) <= region->extent.address) break;
    probe = round_down(probe, kSlabStep) - 1;
  }
  return std::nullopt;
}

std::size_t CentralHeap::allocated_bytes() {
  const LockGuard lock(lock_);
  return usage_.bytes();
}

void CentralHeap::reset_peak() {
  const LockGuard lock(lock_);
  usage_.reset_peak();
}

void CentralHeap::inspect(HeapSnapshot& snapshot) {
  const LockGuard lock(lock_);
  Stats& stats = snapshot.stats;
  stats.requested_bytes = usage_.requested();
  stats.allocated_bytes = usage_.bytes();
  stats.peak_allocated_bytes = usage_.peak();
  stats.reserved_bytes = quota_.reserved();
  stats.peak_reserved_bytes = quota_.peak();
  stats.waits = waits_;
  add_free_memory(snapshot);
  if (!snapshot.has_items) return;
  arena_.for_each_live(std::bind_front(&HeapSnapshot::add_live, &snapshot));
  for (const Block* block : snapshot.unpooled_blocks) {
    if (block->is_live) snapshot.add_live(*block);
  }
}

void CentralHeap::inspect_free(HeapSnapshot& snapshot) {
  const LockGuard lock(lock_);
  add_free_memory(snapshot);
}

void CentralHeap::add_free_memory(HeapSnapshot& snapshot) {
  arena_.for_each_free(std::bind_front(&HeapSnapshot::add_free, &snapshot));
  if (snapshot.has_items) arena_.for_each_slab_end([&](Extent end) { snapshot.add_free(end); });
}

std::size_t CentralHeap::check_invariants() {
  const LockGuard lock(lock_);
  arena_.check_invariants();
  return arena_.heaps().sum(&Heap::backed_bytes);
}

}  // namespace streampool::engine
