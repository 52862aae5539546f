#include "pool/caching/growth_plan.hpp"

#include <algorithm>
#include <utility>

namespace streampool::engine {
namespace {

using policy::Footprint;

// Takes dearer pieces only while the cheaper ones leave too much to grow.
WindowPlan plan_window(const WindowSearch& search, const Window* base, const Footprint& footprint,
                       std::size_t growth) {
  WindowPlan plan;
  for (const Pieces pieces : {Pieces::kWholePages, Pieces::kPartsOfPages, Pieces::kSideZones}) {
    plan = search.plan(base, pieces);
    const std::size_t missing = std::min(plan.missing_bytes, growth);
    if (missing == 0) break;
    const bool may_grow =
        search.scope != Heap::Scope::kAll && policy::has_room_to_grow(footprint, missing);
    if (may_grow && (base != nullptr || !policy::is_worth_scraping(footprint, missing))) break;
  }
  return plan;
}

// Empty where plain growth, by `growth` bytes, is better.
std::optional<WindowPlan> choose_window(const Arena& arena, const PageHeap& pages,
                                        const GrowthPlanner::Need& need, const Footprint& footprint,
                                        std::size_t growth) {
  // An exhaustive search comes after growth has been refused, and then any window is better than
  // none.
  const bool is_refused = need.effort == Arena::Effort::kExhaustive;
  if (!is_refused && policy::has_too_many_windows(arena.windows().usage(), footprint.bytes)) {
    return std::nullopt;
  }
  const WindowSearch search{arena.heaps(), pages, need.filter, Arena::scope_of(need.effort),
                            need.request.layout().size};
  const bool may_grow = !is_refused && policy::has_room_to_grow(footprint, growth);
  std::optional<WindowPlan> plan;
  if (const Window* base =
          arena.windows().find_extensible(search.size, search.heaps, need.filter)) {
    plan = plan_window(search, base, footprint, growth);
    // Its last page may end beyond its addresses.
    if (plan->base_end + plan->bytes() > base->addresses.end()) plan.reset();
    // A new window could start within a page, and so may need less.
    if (plan && plan->missing_bytes != 0 && is_refused) plan.reset();
  }
  if (!plan) {
    if (may_grow && policy::excess(footprint, growth) == 0) return std::nullopt;
    plan = plan_window(search, nullptr, footprint, growth);
    plan->addresses =
        policy::window_addresses(footprint, search.size, PageHeap::addresses_of_process());
  }
  const policy::Stitch stitch{.growth = growth,
                              .missing = plan->missing_bytes,
                              .page_count = plan->page_count,
                              .is_extension = plan->base != Window::kNone};
  return !may_grow || policy::is_worth_stitching(footprint, stitch) ? plan : std::nullopt;
}

// The pool is to grow only by what the free pages lack, and stitch after that.
void shrink_to(GrowthPlan& plan, std::size_t missing, const Heap& heap, const ReuseFilter& filter) {
  if (plan.in_place) {
    plan.in_place->bytes = std::min(plan.in_place->bytes, missing);
  } else if (missing < plan.layout.size) {
    plan.layout = {missing};
    plan.in_place = heap.plan_growth(plan.layout, plan.zone, filter);
    if (plan.in_place) plan.in_place->bytes = std::min(plan.in_place->gap.size, missing);
  }
}

std::size_t plan_move(const GrowthPlan& plan, const Arena& arena, const Timeline& queue,
                      const Footprint& footprint) {
  const std::size_t size = plan.layout.size;
  const std::size_t free_bytes = arena.free_bytes();
  // With no page to take, or too few for the request to succeed, the pool is best left as it is.
  if (free_bytes < kMinPage || less_or_zero(size, free_bytes) > footprint.headroom) return 0;
  const std::size_t growth =
      plan.in_place
          ? std::max(plan.in_place->total_bytes, std::min(plan.min_bytes, plan.in_place->gap.size))
          : size;
  return policy::bytes_to_move(footprint, growth,
                               arena.heaps()[plan.zone].may_fit(policy::near_fit(size), queue));
}

}  // namespace

GrowthPlan GrowthPlanner::plan(const Arena& arena, const PageHeap& pages, const Need& need) {
  GrowthPlan plan{.zone = arena.growth_zone(need.request), .layout = need.request.heap_layout()};
  const Heap& heap = arena.heaps()[plan.zone];
  plan.heap_bytes = heap.backed_bytes_for(plan.layout.size);
  plan.in_place = pages.maps_once()
                      ? heap.plan_bridge(plan.layout, plan.zone, need.filter, pages.granule())
                      : heap.plan_growth(plan.layout, plan.zone, need.filter);

  const std::size_t size = plan.layout.size;
  const std::size_t bytes = arena.heaps().sum(&Heap::backed_bytes);
  const std::size_t in_use = bytes - arena.free_bytes() + size;
  peak_bytes_ = std::max(std::min(peak_bytes_, bytes), in_use);
  if (bytes >= former_bytes_) former_bytes_ = 0;
  debt_.earn(arena.cut_count(), arena.windows().repaid());
  const Footprint footprint{.bytes = bytes,
                            .peak_bytes = peak_bytes_,
                            .headroom = pages.quota().headroom(),
                            .debt = debt_.pages(),
                            .are_blocks_growing = trend_.are_blocks_growing()};
  const bool wants_idle_pages = need.goal == policy::GrowthGoal::kLeastMemory && size > kMinPage;
  if (wants_idle_pages && pages.can_stitch()) {
    if (auto window = choose_window(arena, pages, need, footprint, plan.bytes_needed())) {
      if (window->missing_bytes == 0) {
        trend_.note_window(/*is_extension=*/window->base != Window::kNone);
        return {.window = std::move(*window)};
      }
      shrink_to(plan, window->missing_bytes, heap, need.filter);
    }
  }

  const policy::Growth growth{.zone = plan.zone,
                              .request = size,
                              .needed = plan.bytes_needed(),
                              .heap_bytes = plan.heap_bytes,
                              .former_bytes = former_bytes_,
                              .min_growth = min_growth_,
                              .creep_bytes = trend_.creep_bytes(),
                              .is_hasty = need.goal == policy::GrowthGoal::kLeastTime};
  const std::size_t main_free = arena.heaps()[Zone::kMain].free_bytes();
  const bool is_pinned = !is_side_zone(plan.zone) && is_host(kind_);
  const bool is_outgrown =
      is_pinned && policy::has_outgrown_segments(size, heap.bytes_outgrown_by(size));
  if (is_pinned) plan.least_block = policy::least_pinned_block(size);
  plan.min_bytes = policy::growth_step(growth, footprint);
  if (plan.zone == Zone::kMain) trend_.note_growth(size, growth.needed, plan.min_bytes);
  plan.largest_page = policy::page_size(growth, footprint);
  plan.segment_bytes = policy::segment_size(growth, footprint, is_outgrown);
  plan.replaces_idle =
      is_outgrown || (is_side_zone(plan.zone) && policy::should_move_pages(footprint, main_free));
  if (wants_idle_pages && pages.maps_once())
    plan.moved_bytes = plan_move(plan, arena, need.filter.queue(), footprint);
  return plan;
}

// A program that empties its cache tends to fill it again. One that gives back a part has no more
// use for that part.
void GrowthPlanner::note_trim(std::size_t before, std::size_t after, bool is_whole) {
  if (before != std::exchange(trimmed_to_, after)) former_bytes_ = before;
  if (!is_whole) former_bytes_ = 0;
}

}  // namespace streampool::engine
