#include "pool/heap/windows.hpp"

#include <algorithm>
#include <utility>

#include "pool/heap/size_index.hpp"

namespace streampool::engine {
namespace {

bool can_serve(const Window& window, std::size_t size, const Heap& heap,
               const ReuseFilter& filter) {
  if (window.is_in_use || window.size < size) return false;
  for (const Extent piece : window.pieces) {
    const std::size_t needed = std::min(piece.size, size);
    if (heap.find_free({piece.address, needed}, filter) == nullptr) return false;
    size -= needed;
    if (size == 0) break;
  }
  return true;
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

Window& Windows::add(Extent reservation, std::vector<Extent> pieces, std::size_t size) {
  by_bin_.resize(SizeIndex::kBins);
  auto place = std::ranges::find(by_id_, std::unique_ptr<Window>());
  if (place == by_id_.end()) place = by_id_.emplace(place);
  auto window =
      std::make_unique<Window>(Window{.reservation = reservation,
                                      .size = reservation.size,
                                      .pieces = std::move(pieces),
                                      .id = static_cast<Window::Id>(place - by_id_.begin()) + 1});
  by_bin_[SizeIndex::bin_of(size)].push_back(window.get());
  *place = std::move(window);
  ++usage_.count;
  usage_.bytes += reservation.size;
  return **place;
}

void Windows::remove(const Window& window) noexcept {
  for (std::vector<Window*>& served : by_bin_) std::erase(served, &window);
  --usage_.count;
  usage_.bytes -= window.reservation.size;
  by_id_[window.id - 1].reset();
}

Window* Windows::find(std::size_t size, const Heap& heap, const ReuseFilter& filter) {
  if (usage_.count == 0) return nullptr;
  std::vector<Window*>& served = by_bin_[SizeIndex::bin_of(size)];
  for (Window* window : served) {
    if (can_serve(*window, size, heap, filter)) return window;
  }
  // The alternative is a new window, which costs far more than this search.
  Window* best = nullptr;
  for (const std::unique_ptr<Window>& window : by_id_) {
    if (window == nullptr || (best != nullptr && window->size >= best->size)) continue;
    if (can_serve(*window, size, heap, filter)) best = window.get();
  }
  if (best != nullptr) served.push_back(best);
  return best;
}

void Windows::enter(Window& window) noexcept {
  window.is_in_use = true;
  window.last_use = ++uses_;
}

void Windows::leave(Window::Id id, Fence fence) noexcept {
  Window& window = *by_id_[id - 1];
  window.is_in_use = false;
  window.fence = fence;
}

std::vector<Windows::Closed> Windows::evict(policy::WindowUsage bound) {
  std::vector<const Window*> idle;
  for (const std::unique_ptr<Window>& window : by_id_) {
    if (window && !window->is_in_use && window->fence.is_finished()) idle.push_back(window.get());
  }
  std::ranges::sort(idle, {}, &Window::last_use);
  std::vector<Closed> closed;
  closed.reserve(idle.size());  // A window that is removed must be unmapped.
  for (const Window* window : idle) {
    if (!usage_.exceeds(bound)) break;
    closed.push_back({{window->reservation.address, window->size}, window->reservation});
    remove(*window);
  }
  return closed;
}

// A block that reaches past a page in a window holds that page too. So once no queue uses the page,
// none uses the rest of the window from there on.
std::vector<Windows::Closed> Windows::cut_at(const std::vector<Extent>& pages) {
  std::vector<Closed> closed;
  closed.reserve(usage_.count);
  for (const std::unique_ptr<Window>& window : by_id_) {
    if (window == nullptr) continue;
    const std::size_t kept = bytes_before(*window, pages);
    if (kept == window->size) continue;
    closed.push_back({{window->reservation.address + kept, window->size - kept},
                      kept == 0 ? window->reservation : Extent{}});
    kept == 0 ? remove(*window) : shorten(*window, kept);
  }
  return closed;
}

}  // namespace streampool::engine
