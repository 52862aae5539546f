#include "pool/heap/windows.hpp"

#include <algorithm>
#include <utility>

#include "pool/heap/size_index.hpp"
#include "pool/policy/pacing.hpp"

namespace streampool::engine {
namespace {

bool can_serve(const Window& window, std::size_t size, const Heaps& heaps,
               const ReuseFilter& filter) {
  if (window.is_in_use || window.size < size) return false;
  for (const Extent piece : window.pieces) {
    const std::size_t needed = std::min(piece.size, size);
    if (heaps.find_free({piece.address, needed}, filter) == nullptr) return false;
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

Window& Windows::insert(Window window) {
  auto place = std::ranges::find(by_id_, std::unique_ptr<Window>());
  if (place == by_id_.end()) place = by_id_.emplace(place);
  window.id = static_cast<Window::Id>(place - by_id_.begin()) + 1;
  *place = std::make_unique<Window>(std::move(window));
  ++usage_.count;
  return **place;
}

void Windows::reserve_served(std::size_t size) {
  by_bin_.resize(SizeIndex::kBins);
  std::vector<Served>& served = by_bin_[SizeIndex::bin_of(size)];
  if (served.size() == served.capacity()) served.reserve((2 * served.size()) + 1);
}

void Windows::note_mapped(Window& window, const Mapped& mapped) noexcept {
  for (const Extent piece : mapped.pieces) {
    window.size += piece.size;
    usage_.bytes += piece.size;
  }
  std::vector<Served>& served = by_bin_[SizeIndex::bin_of(mapped.size)];
  const auto covers_it = [&](Served one) {
    return one.window == &window && one.size >= window.size;
  };
  if (std::ranges::none_of(served, covers_it)) served.push_back({&window, window.size});
  window.last_size = mapped.size;
}

Window& Windows::add(Extent reservation, Address start, const Mapped& mapped) {
  reserve_served(mapped.size);
  Window& window = insert({.reservation = std::make_shared<const Extent>(reservation),
                           .addresses = reservation,
                           .start = start,
                           .pieces = mapped.pieces,
                           .repayments_left = policy::kUsesToRepay,
                           .repayment = policy::StitchDebt::repayment(mapped.page_count)});
  note_mapped(window, mapped);
  return window;
}

void Windows::extend(Window::Id id, const Mapped& mapped) {
  reserve_served(mapped.size);
  Window& window = (*this)[id];
  window.pieces.insert(window.pieces.end(), mapped.pieces.begin(), mapped.pieces.end());
  note_mapped(window, mapped);
}

Window& Windows::split(Window::Id id, Address boundary) {
  Window& lower = (*this)[id];
  Window upper{.reservation = lower.reservation,
               .addresses = {boundary, lower.addresses.end() - boundary},
               .start = boundary,
               .size = lower.end() - boundary,
               .is_in_use = true,
               .last_use = lower.last_use};
  std::size_t skipped = boundary - lower.start;
  for (const Extent piece : lower.pieces) {
    if (skipped < piece.size)
      upper.pieces.push_back({piece.address + skipped, piece.size - skipped});
    skipped = less_or_zero(skipped, piece.size);
  }
  Window& added = insert(std::move(upper));
  lower.addresses.size -= added.addresses.size;
  shorten(lower, boundary - lower.start);
  return added;
}

Windows::Closed Windows::remove(const Window& window) noexcept {
  const Closed closed{{window.addresses.address, window.end() - window.addresses.address},
                      window.reservation.use_count() == 1 ? *window.reservation : Extent{}};
  for (std::vector<Served>& served : by_bin_) {
    std::erase_if(served, [&](Served one) { return one.window == &window; });
  }
  --usage_.count;
  usage_.bytes -= window.size;
  by_id_[window.id - 1].reset();
  return closed;
}

Window* Windows::find(std::size_t size, const Heaps& heaps, const ReuseFilter& filter) {
  if (usage_.count == 0) return nullptr;
  const std::vector<Served>& served = by_bin_[SizeIndex::bin_of(size)];
  // By its size at the time, so that a window that has grown since changes no earlier choice.
  const auto listed = std::ranges::find_if(served, [&](Served one) {
    return one.size >= size && can_serve(*one.window, size, heaps, filter);
  });
  Window* const window =
      listed != served.end() ? listed->window : find_unlisted(size, heaps, filter);
  if (window != nullptr && std::exchange(window->last_size, size) == size &&
      window->repayments_left != 0) {
    --window->repayments_left;
    repaid_ += window->repayment;
  }
  return window;
}

// The alternative is to map pages, which costs far more than this search.
Window* Windows::find_unlisted(std::size_t size, const Heaps& heaps, const ReuseFilter& filter) {
  Window* best = nullptr;
  for (const std::unique_ptr<Window>& window : by_id_) {
    if (window == nullptr || (best != nullptr && window->size >= best->size)) continue;
    if (can_serve(*window, size, heaps, filter)) best = window.get();
  }
  if (best != nullptr) by_bin_[SizeIndex::bin_of(size)].push_back({best, best->size});
  return best;
}

const Window* Windows::find_extensible(std::size_t size, const Heaps& heaps,
                                       const ReuseFilter& filter) const {
  const Window* best = nullptr;
  for (const std::unique_ptr<Window>& window : by_id_) {
    if (window == nullptr || window->size >= size ||
        !policy::is_worth_extending(window->size, size) ||
        window->start + size > window->addresses.end() ||
        (best != nullptr && window->size <= best->size)) {
      continue;
    }
    if (can_serve(*window, window->size, heaps, filter)) best = window.get();
  }
  return best;
}

void Windows::enter(Window& window) noexcept {
  window.is_in_use = true;
  window.last_use = ++uses_;
}

void Windows::leave(Window::Id id, Fence fence) noexcept {
  Window& window = (*this)[id];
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
    closed.push_back(remove(*window));
  }
  return closed;
}

// A block that reaches past a page in a window holds a part of that page too. So once no queue uses
// the page, none uses the rest of the window from there on.
std::vector<Windows::Closed> Windows::cut_at(const std::vector<Extent>& pages) {
  std::vector<Closed> closed;
  closed.reserve(usage_.count);
  for (const std::unique_ptr<Window>& window : by_id_) {
    if (window == nullptr) continue;
    const std::size_t kept = bytes_before(*window, pages);
    if (kept == 0) {
      closed.push_back(remove(*window));
    } else if (kept != window->size) {
      closed.push_back({{window->start + kept, window->size - kept}, {}});
      usage_.bytes -= window->size - kept;
      shorten(*window, kept);
    }
  }
  return closed;
}

}  // namespace streampool::engine
