#include "pool/caching/window_plan.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

namespace streampool::engine {
namespace {

/// Free memory that holds the start or the end of a page. The driver maps only whole pages, so only
/// a window's first piece can use the part before them, and only its last the part after.
struct Span {
  std::size_t lead = 0;
  Extent whole;
  std::size_t tail = 0;
};

void add_span(std::vector<Span>& spans, Extent run, const PageHeap& pages) {
  // A heap finds free memory only at such addresses.
  const Address start = round_up(run.address, kMinPage);
  if (start >= run.end()) return;
  const Extent whole = pages.whole_pages({start, run.end() - start});
  if (whole.address <= run.end())
    spans.push_back({whole.address - start, whole, run.end() - whole.end()});
}

/// Outside `used`, which is sorted.
std::vector<Span> find_spans(const WindowSearch& search, const std::vector<Extent>& used,
                             Pieces pieces) {
  const auto& [heaps, pages, filter, scope, size] = search;
  std::vector<Span> spans;
  for (const Heap& heap : heaps) {
    if (&heap != &heaps[Zone::kMain] && pieces != Pieces::kSideZones) continue;
    for (const Extent run : heap.runs(size, filter, scope)) {
      Address from = run.address;
      for (auto next = std::ranges::upper_bound(used, from, {}, &Extent::end);
           next != used.end() && next->address < run.end(); ++next) {
        add_span(spans, {from, less_or_zero(next->address, from)}, pages);
        from = next->end();
      }
      add_span(spans, {from, less_or_zero(run.end(), from)}, pages);
    }
  }
  return spans;
}

/// Takes out the one that has most of `part`, unless none has any.
std::optional<Span> take_most(std::vector<Span>& spans, std::size_t Span::*part) {
  const auto best = std::ranges::max_element(spans, {}, part);
  if (best == spans.end() || (*best).*part == 0) return std::nullopt;
  const Span span = *best;
  spans.erase(best);
  return span;
}

}  // namespace

WindowPlan WindowSearch::plan(const Window* base, Pieces pieces) const {
  WindowPlan plan{.missing_bytes = size};
  std::vector<Extent> used;
  if (base != nullptr) {
    plan = {.base = base->id, .base_end = base->end(), .missing_bytes = size - base->size};
    used = base->pieces;
    const Address first_page = pages.page_at(used.front().address).address;
    used.front() = {first_page, used.front().end() - first_page};
    std::ranges::sort(used, {}, &Extent::address);
  }
  std::vector<Span> spans = find_spans(*this, used, pieces);
  // Largest first, for few pieces, and then from the top down.
  std::ranges::reverse(spans);
  std::ranges::stable_sort(spans, std::greater(), [](Span span) { return span.whole.size; });

  const auto add = [&](Address start, std::size_t free_bytes) {
    const std::size_t bytes = std::min(free_bytes, plan.missing_bytes);
    if (bytes == 0) return;
    plan.pieces.push_back({start, pages.page_at(start + bytes - 1).end() - start});
    plan.page_count += pages.count_pages(plan.pieces.back());
    plan.missing_bytes -= bytes;
  };
  const bool takes_parts = pieces != Pieces::kWholePages;
  if (const auto first =
          base == nullptr && takes_parts ? take_most(spans, &Span::lead) : std::nullopt) {
    add(first->whole.address - first->lead, first->lead + first->whole.size);
    // No page may be in a window twice.
    const Address shared_page = pages.page_at(first->whole.address - 1).address;
    for (Span& span : spans) {
      if (span.whole.end() == shared_page) span.tail = 0;
    }
    spans.push_back({0, {first->whole.end(), 0}, first->tail});
  }
  const std::optional<Span> last = takes_parts ? take_most(spans, &Span::tail) : std::nullopt;
  const std::size_t last_bytes = last ? last->whole.size + last->tail : 0;
  for (auto span = spans.begin(); span != spans.end() && plan.missing_bytes > last_bytes; ++span) {
    // Where one more will do, it is a best fit.
    auto fit = span;
    while (fit + 1 != spans.end() && (fit + 1)->whole.size + last_bytes >= plan.missing_bytes)
      ++fit;
    add(fit->whole.address, fit->whole.size);
  }
  if (last) add(last->whole.address, last_bytes);
  return plan;
}

}  // namespace streampool::engine
