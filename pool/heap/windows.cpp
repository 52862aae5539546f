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
  ++count_;
  address_bytes_ += reservation.size;
  return **place;
}

void Windows::remove(const Window& window) noexcept {
  for (std::vector<Window*>& served : by_bin_) std::erase(served, &window);
  --count_;
  address_bytes_ -= window.reservation.size;
  by_id_[window.id - 1].reset();
}

Window* Windows::find(std::size_t size, const Heap& heap, const ReuseFilter& filter) {
  if (count_ == 0) return nullptr;
  std::vector<Window*>& served = by_bin_[SizeIndex::bin_of(size)];
  for (Window* window : served) {
    if (can_serve(*window, size, heap, filter)) return window;
  }
  // The alternative is a new window, which costs far more than this search.
  Window* best = nullptr;
  for_each([&](Window& window) {
    if ((best == nullptr || window.size < best->size) && can_serve(window, size, heap, filter)) {
      best = &window;
    }
  });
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

}  // namespace streampool::engine
