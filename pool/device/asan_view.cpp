#include "pool/device/asan_view.hpp"

#include <exception>
#include <iterator>
#include <utility>

#include "pool/base/address_map.hpp"
#include "pool/base/scope_guard.hpp"

// Weak, so they are null in a process that has no sanitizer.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*,
                                                                           std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace streampool::engine {
namespace {

/// Poisoning commits an eighth of a segment's size, even if the program never touches the segment.
constexpr std::size_t kLargestSegment = kGiB;

void poison(Address start, Address end) {
  __asan_poison_memory_region(reinterpret_cast<void*>(start), end - start);
}

void unpoison(Extent memory) {
  __asan_unpoison_memory_region(reinterpret_cast<void*>(memory.address), memory.size);
}

/// Memory that stays open costs no more than a report, which is no reason to fail a free.
template <typename Call>
void if_possible(Call call) noexcept {
  try {
    call();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

bool AsanView::is_available() {
  return &__asan_poison_memory_region != nullptr && &__asan_unpoison_memory_region != nullptr;
}

void AsanView::add_segment(Extent segment) noexcept {
  if (segment.size > kLargestSegment) return;
  const LockGuard lock(mutex_);
  if_possible([&] {
    assume_held(mutex_);
    segments_[segment.address] = segment.size;
    poison(segment.address, segment.end());
  });
}

void AsanView::remove_segment(Address segment) noexcept {
  const LockGuard lock(mutex_);
  const auto removed = segments_.extract(segment);
  if (removed) cancel({segment, removed.mapped()});
}

void AsanView::open(Extent memory) noexcept {
  const LockGuard lock(mutex_);
  close_finished();
  if (is_in_segment(memory)) cancel(memory);
}

void AsanView::close(Extent memory, FenceSet work) noexcept {
  if_possible([&] {
    if (!work.empty() && is_device_idle()) work = {};
    schedule(memory, std::move(work));
  });
}

void AsanView::close_behind(Extent memory, Timeline& queue) noexcept {
  if_possible([&] {
    FenceSet work;
    if (!queue.is_host() && (threads_ == nullptr || !threads_->is_idle(queue.queue()))) {
      work.add(queue.now());
    }
    const std::uint64_t number = schedule(memory, std::move(work));
    // A driver runs all its streams' host tasks on one thread, so there one could block another.
    if (number == 0 || threads_ == nullptr) return;
    threads_->submit(queue.queue(), [view = shared_from_this(), memory, number] {
      view->carry_out(memory, number);
    });
  });
}

void AsanView::catch_up() noexcept {
  const LockGuard lock(mutex_);
  close_finished();
}

std::uint64_t AsanView::schedule(Extent memory, FenceSet work) {
  const LockGuard lock(mutex_);
  close_finished();
  if (!is_in_segment(memory)) return 0;
  work.drop_finished();
  if (work.empty()) {
    poison(memory.address, memory.end());
    return 0;
  }
  closings_[memory.address] = {memory.end(), ++closing_count_, std::move(work)};
  return closing_count_;
}

void AsanView::carry_out(Extent memory, std::uint64_t number) {
  const LockGuard lock(mutex_);
  auto next = closings_.lower_bound(memory.address);
  while (next != closings_.end() && next->first < memory.end()) {
    const bool is_due = next->second.number == number;
    if (is_due) poison(next->first, next->second.end);
    next = is_due ? closings_.erase(next) : std::next(next);
  }
}

bool AsanView::is_device_idle() {
  if (threads_ == nullptr) return false;
  const EventHandle event = threads_->record_all(EventHandle::kNone);
  const ScopeGuard recording([&] { threads_->destroy_event(event); });
  return threads_->is_finished(event);
}

bool AsanView::is_in_segment(Extent memory) const {
  const auto found = at_or_before(segments_, memory.address);
  return found != segments_.end() && memory.end() <= found->first + found->second;
}

// Opens the memory, and keeps earlier closings from reaching it.
void AsanView::cancel(Extent memory) noexcept {
  auto next = closings_.upper_bound(memory.address);
  if (next != closings_.begin() && std::prev(next)->second.end > memory.address) --next;
  while (next != closings_.end() && next->first < memory.end()) {
    Closing& closing = next->second;
    if (closing.end > memory.end()) {
      if_possible([&] {
        assume_held(mutex_);
        closings_.emplace(memory.end(), closing);
      });
    }
    closing.end = memory.address;
    next = next->first < memory.address ? std::next(next) : closings_.erase(next);
  }
  unpoison(memory);
}

void AsanView::close_finished() noexcept {
  const std::uint64_t progress = family_.progress();
  if (std::exchange(progress_seen_, progress) == progress) return;
  std::erase_if(closings_, [](const auto& closing) {
    const bool is_due = closing.second.work.are_finished();
    if (is_due) poison(closing.first, closing.second.end);
    return is_due;
  });
}

}  // namespace streampool::engine
