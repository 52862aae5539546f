#include "pool/caching/grower.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/heap/block_map.hpp"

namespace streampool::engine {
namespace {

// Mapping costs by the page, whatever its size, while each hole in the heap wastes about a page
// that can neither be stitched nor given back.
constexpr std::size_t kMaxPage = 32 * kMiB;
constexpr std::size_t kMinPagesPerHeap = 256;
constexpr std::size_t kPagesPerHole = 7;
constexpr std::size_t kPagesPerHeapInHaste = 32;
/// Once holes that no window can use are more than this share of the heap, new pages are finer.
constexpr std::size_t kWasteShare = 64;
constexpr std::size_t kFinerPages = 4;
/// Segments never merge, so they are larger than pages: several blocks then share one.
constexpr std::size_t kSlabsPerHeap = 16;

/// A sixteenth of what x86-64 gives a process, and enough for fifty pools on an 80 GiB card.
constexpr std::size_t kAmpleAddresses = 8192 * kGiB;
constexpr std::size_t kRegionGrowth = 8;

/// Twice what a zone can hold leaves room at the top, whatever gaps a trim has left below. Once the
/// process has many such regions, each new one is in proportion to the `heap_bytes` that it is for.
std::size_t region_size(Zone zone, std::size_t device_bytes, std::size_t heap_bytes) {
  const std::size_t ample =
      2 * (zone == Zone::kMain ? device_bytes : side_zone_capacity(zone, device_bytes));
  if (PageHeap::addresses_of_process() + ample <= kAmpleAddresses) return ample;
  return std::min(ample, kRegionGrowth * std::max(heap_bytes, kMinPage));
}

}  // namespace

Grower::Step Grower::plan(const Request& request, const ReuseFilter& filter, Aim aim) const {
  Step step{.zone = central_.growth_zone(request), .layout = request.heap_layout()};
  step.whole = step.layout;
  const Heap& heap = central_.heap(step.zone);
  step.in_place = heap.plan_growth(step.layout, filter);

  std::size_t waste = 0;
  if (aim == Aim::kLeastMemory && backing_.can_stitch() && step.layout.size > kMinPage) {
    Stitcher::Plan stitch = stitcher_.plan(step.layout.size, filter);
    if (stitch.missing_bytes == 0) return {.pieces = std::move(stitch.pieces)};
    waste = less_or_zero(heap.free_bytes(), central_.pending_bytes(&filter.queue()) +
                                                step.layout.size - stitch.missing_bytes);
    // Grow only by what the free pages lack, and stitch after that.
    if (step.in_place) {
      step.in_place->bytes = std::min(step.in_place->bytes, stitch.missing_bytes);
    } else if (stitch.missing_bytes < step.layout.size) {
      step.layout = {stitch.missing_bytes};
      step.in_place = heap.plan_growth(step.layout, filter);
      if (step.in_place) step.in_place->bytes = std::min(step.in_place->gap.size, step.layout.size);
    }
  }

  const std::size_t size =
      heap.backed_bytes() + (step.in_place ? step.in_place->bytes : step.layout.size);
  const std::size_t pages =
      aim == Aim::kLeastTime && step.zone == Zone::kMain
          ? kPagesPerHeapInHaste
          : std::max(kMinPagesPerHeap, kPagesPerHole * heap.free_range_count());
  if (step.zone == Zone::kMain) {
    step.least_bytes = std::min(slab_size_, round_down(quota_.headroom(), kMinPage));
  }
  // Not where much is stitched, since each window maps every one of its pages again.
  const bool is_wasteful =
      waste > size / kWasteShare && central_.windows().address_bytes() < size / 2;
  const std::size_t page = std::min(size / pages, kMaxPage) / (is_wasteful ? kFinerPages : 1);
  step.largest_page = std::min(std::max(page, step.least_bytes), kMaxPage);
  return step;
}

bool Grower::grow(const Step& step, Fence fence) {
  const std::optional<Extent> added =
      step.in_place ? map_pages(step.in_place->gap, step.in_place->bytes, step) : add_region(step);
  if (!added) return false;
  ScopeGuard adding([&] {
    if (!backing_.is_plain(added->address)) backing_.release(*added);
  });
  const std::lock_guard lock(central_);
  Heap& heap = central_.heap(step.zone);
  heap.give(heap.fill_gap(*added), fence);
  adding.dismiss();
  return true;
}

std::optional<Extent> Grower::map_pages(Extent gap, std::size_t bytes, const Step& step) {
  // Others may have taken the room that the plan counted on.
  const std::size_t ample = std::min(step.least_bytes, gap.size);
  if (ample > round_up(bytes, kMinPage)) {
    if (const auto pages = backing_.map_pages(gap, ample, step.largest_page)) return pages;
  }
  return backing_.map_pages(gap, bytes, step.largest_page);
}

std::optional<Extent> Grower::add_region(const Step& step) {
  Heap& heap = central_.heap(step.zone);
  // Only this lock's holder changes a heap's backed bytes.
  const std::size_t wanted =
      region_size(step.zone, quota_.device_bytes(),
                  heap.backed_bytes() + std::max(step.layout.size, step.least_bytes));
  const std::optional<Extent> reserved =
      backing_.can_map() ? backing_.reserve_region(step.layout.size, wanted) : std::nullopt;
  const std::optional<Extent> region =
      reserved ? reserved
               : backing_.allocate_segment(
                     step.whole, std::max(heap.backed_bytes() / kSlabsPerHeap, step.least_bytes));
  if (!region) return std::nullopt;
  {
    ScopeGuard allocating([&] {
      if (!reserved) backing_.release(*region);
    });
    const std::lock_guard lock(central_);
    heap.add_region(*region, reserved.has_value());
    allocating.dismiss();
  }
  return reserved ? map_pages(*region, step.layout.size, step) : region;
}

void Grower::adopt(Extent loan) {
  BlockMap::prepare(loan);
  quota_.set_limit(loan.size);
  quota_.try_charge(loan.size);
  quota_.note_growth();
  const std::lock_guard lock(central_);
  Heap& heap = central_.heap(Zone::kMain);
  heap.add_region(loan, /*is_mapped=*/false);
  heap.give(heap.fill_gap(loan), {});
}

std::size_t Grower::shrink(std::size_t bytes) {
  struct Idle {
    Heap* heap = nullptr;
    Range* range = nullptr;
    Extent pages;
  };
  std::vector<Idle> idle;
  std::vector<Extent> doomed;
  std::size_t released = 0;

  std::unique_lock lock(central_);
  for (const Zone zone : kZones) {
    Heap& heap = central_.heap(zone);
    heap.for_each_finished([&](Range* range) {
      const Extent pages = backing_.whole_pages(range->extent());
      if (pages.size != 0) idle.push_back({&heap, range, pages});
    });
    heap.reserve_takes(idle.size());
  }
  // From the top down, so that what stays is in one piece.
  std::ranges::sort(idle, std::greater(), [](const Idle& one) { return one.pages.address; });
  for (const Idle& one : idle) {
    if (released >= bytes) break;
    const std::size_t wanted = std::min(bytes - released, one.pages.size);
    const Address start = backing_.page_at(one.pages.end() - wanted).address;
    doomed.push_back({start, one.pages.end() - start});
    released += doomed.back().size;
  }
  idle.resize(doomed.size());
  for (std::size_t index = 0; index < idle.size(); ++index) {
    idle[index].range = idle[index].heap->take_finished(idle[index].range, doomed[index]);
  }
  lock.unlock();

  const ScopeGuard taking([&] {
    const std::lock_guard relock(central_);
    for (const Idle& one : idle) one.heap->give(one.range, {});
  });
  std::ranges::reverse(doomed);
  stitcher_.unmap_aliases(doomed);
  while (!idle.empty()) {
    const Idle one = idle.back();
    idle.pop_back();
    const bool region_is_gone = backing_.release(one.range->extent());
    const std::lock_guard relock(central_);
    region_is_gone ? one.heap->remove_region(one.range) : one.heap->make_gap(one.range);
  }
  return released;
}

}  // namespace streampool::engine
