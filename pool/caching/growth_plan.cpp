#include "pool/caching/growth_plan.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace streampool::engine {
namespace {

struct WindowPlan {
  std::vector<Extent> pieces;
  /// What they fall short by.
  std::size_t missing_bytes = 0;
};

WindowPlan plan_window(const Heap& heap, const PageHeap& pages, std::size_t size,
                       const ReuseFilter& filter) {
  std::vector<Extent> spans;
  for (const Extent run : heap.runs(filter)) {
    const Extent span = pages.whole_pages(run);
    if (span.size != 0 && !pages.is_segment(span.address)) spans.push_back(span);
  }
  // Largest first, for few pieces.
  std::ranges::sort(spans, std::greater(),
                    [](Extent span) { return std::pair(span.size, span.address); });

  WindowPlan plan{.missing_bytes = size};
  for (auto span = spans.begin(); span != spans.end() && plan.missing_bytes != 0; ++span) {
    if (span->size < plan.missing_bytes) {
      plan.pieces.push_back(*span);
      plan.missing_bytes -= span->size;
      continue;
    }
    // The last piece is a best fit.
    while (span + 1 != spans.end() && (span + 1)->size >= plan.missing_bytes) ++span;
    const Address end = pages.page_at(span->address + plan.missing_bytes - 1).end();
    plan.pieces.push_back({span->address, end - span->address});
    plan.missing_bytes = 0;
  }
  return plan;
}

}  // namespace

GrowthPlan plan_growth(const Arena& arena, const PageHeap& pages, const Request& request,
                       const ReuseFilter& filter, policy::GrowthGoal goal, std::size_t min_growth) {
  GrowthPlan plan{.zone = arena.growth_zone(request), .layout = request.heap_layout()};
  const Heap& heap = arena.heap(plan.zone);
  plan.zone_bytes = heap.backed_bytes();
  plan.in_place = heap.plan_growth(plan.layout, filter);
  policy::HeapLoad load{.hole_count = heap.free_range_count(),
                        .window_bytes = arena.windows().usage().bytes};

  const std::size_t size = plan.layout.size;
  if (goal == policy::GrowthGoal::kLeastMemory && pages.can_stitch() && size > kMinPage) {
    auto [pieces, missing] = plan_window(arena.heap(Zone::kMain), pages, size, filter);
    if (missing == 0) return {.pieces = std::move(pieces)};
    load.wasted_bytes =
        less_or_zero(heap.free_bytes(), arena.pending_bytes(&filter.queue()) + size - missing);
    // Grow only by what the free pages lack, and stitch after that.
    if (plan.in_place) {
      plan.in_place->bytes = std::min(plan.in_place->bytes, missing);
    } else if (missing < size) {
      plan.layout = {missing};
      plan.in_place = heap.plan_growth(plan.layout, filter);
      if (plan.in_place) plan.in_place->bytes = std::min(plan.in_place->gap.size, missing);
    }
  }

  const bool is_main = plan.zone == Zone::kMain;
  if (is_main)
    plan.min_bytes = std::min(min_growth, round_down(pages.quota().headroom(), kMinPage));
  load.bytes = plan.zone_bytes + (plan.in_place ? plan.in_place->bytes : plan.layout.size);
  plan.largest_page =
      policy::page_size(load, is_main && goal == policy::GrowthGoal::kLeastTime, plan.min_bytes);
  return plan;
}

}  // namespace streampool::engine
