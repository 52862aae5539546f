#include "pool/caching/stitcher.hpp"

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "pool/base/scope_guard.hpp"

namespace streampool::engine {
namespace {

constexpr std::size_t kMaxWindows = 4096;
/// Of addresses in windows, for each byte reserved.
constexpr std::size_t kMaxAddressesPerByte = 16;

/// Addresses of a window that are to be unmapped.
struct Closing {
  Extent mapped;
  /// Empty if the rest of the window stays.
  Extent reservation;
};

void close(PageHeap& backing, const std::vector<Closing>& closings) {
  for (const Closing& closing : closings) backing.unmap_window(closing.mapped, closing.reservation);
}

/// How many of a window's bytes come before the first that lies in `pages`.
std::size_t bytes_before(const Window& window, const std::vector<Extent>& pages) {
  std::size_t offset = 0;
  for (const Extent piece : window.pieces) {
    const auto next = std::ranges::upper_bound(pages, piece.address, {}, &Extent::end);
    if (next != pages.end() && next->address < piece.end()) {
      return offset + (std::max(next->address, piece.address) - piece.address);
    }
    offset += piece.size;
  }
  return offset;
}

void shorten(Window& window, std::size_t size) {
  while (window.size - window.pieces.back().size >= size) {
    window.size -= window.pieces.back().size;
    window.pieces.pop_back();
  }
  window.pieces.back().size -= std::exchange(window.size, size) - size;
}

}  // namespace

Stitcher::Plan Stitcher::plan(std::size_t size, const ReuseFilter& filter) const {
  std::vector<Extent> spans;
  for (const Extent run : central_.heap(Zone::kMain).runs(filter)) {
    const Extent pages = backing_.whole_pages(run);
    if (pages.size != 0 && !backing_.is_plain(pages.address)) spans.push_back(pages);
  }
  // Largest first, for few pieces.
  std::ranges::sort(spans, std::greater(),
                    [](Extent span) { return std::pair(span.size, span.address); });

  Plan plan{.missing_bytes = size};
  for (auto span = spans.begin(); span != spans.end() && plan.missing_bytes != 0; ++span) {
    if (span->size < plan.missing_bytes) {
      plan.pieces.push_back(*span);
      plan.missing_bytes -= span->size;
      continue;
    }
    // The last piece is a best fit.
    while (span + 1 != spans.end() && (span + 1)->size >= plan.missing_bytes) ++span;
    const Address end = backing_.page_at(span->address + plan.missing_bytes - 1).end();
    plan.pieces.push_back({span->address, end - span->address});
    plan.missing_bytes = 0;
  }
  return plan;
}

bool Stitcher::is_overrun() const {
  const Windows& windows = central_.windows();
  return windows.count() >= 2 * kMaxWindows ||
         windows.address_bytes() > 2 * kMaxAddressesPerByte * quota_.reserved();
}

bool Stitcher::stitch(Block& block, std::vector<Extent> pieces) {
  evict(kMaxWindows - 1, less_or_zero(kMaxAddressesPerByte * quota_.reserved(), block.size));
  std::optional<Extent> addresses = backing_.map_window(pieces);
  if (!addresses) {
    evict(0, 0);
    addresses = backing_.map_window(pieces);
  }
  if (!addresses) return false;
  ScopeGuard mapping([&] { backing_.unmap_window(*addresses, *addresses); });
  const std::lock_guard lock(central_);
  central_.move_into(central_.windows().add(*addresses, std::move(pieces), block.size), block);
  mapping.dismiss();
  ++stitches_;
  return true;
}

// Least recently used first. A window that work may still go through stays, over the bound or not.
void Stitcher::evict(std::size_t count_allowed, std::size_t bytes_allowed) {
  Windows& windows = central_.windows();
  const auto is_over = [&] {
    return windows.count() > count_allowed || windows.address_bytes() > bytes_allowed;
  };
  std::unique_lock lock(central_);
  if (!is_over()) return;
  lock.unlock();
  reclaimer_.reclaim(Reclaimer::Drain::kLargeBlocks, nullptr, DeviceEvent::kIfHarmless);
  lock.lock();

  std::vector<const Window*> idle;
  windows.for_each([&](const Window& window) {
    if (!window.is_in_use && window.fence.is_finished()) idle.push_back(&window);
  });
  std::ranges::sort(idle, {}, &Window::last_use);
  std::vector<Closing> closings;
  closings.reserve(idle.size());  // A window that is removed must be closed.
  for (const Window* window : idle) {
    if (!is_over()) break;
    closings.push_back({{window->reservation.address, window->size}, window->reservation});
    windows.remove(*window);
  }
  lock.unlock();
  close(backing_, closings);
}

// A block that reaches past a page in a window holds that page too. So once no queue uses the page,
// none uses the rest of the window from there on.
void Stitcher::unmap_aliases(const std::vector<Extent>& pages) {
  std::vector<Closing> closings;
  std::unique_lock lock(central_);
  closings.reserve(central_.windows().count());
  central_.windows().for_each([&](Window& window) {
    const std::size_t kept = bytes_before(window, pages);
    if (kept == window.size) return;
    closings.push_back({{window.reservation.address + kept, window.size - kept},
                        kept == 0 ? window.reservation : Extent{}});
    kept == 0 ? central_.windows().remove(window) : shorten(window, kept);
  });
  lock.unlock();
  close(backing_, closings);
}

}  // namespace streampool::engine
