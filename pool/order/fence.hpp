#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

#include "pool/order/epoch.hpp"

namespace streampool::engine {

class Timeline;

/// The end of an epoch on one timeline. Free memory carries the fence that covers all work that may
/// still touch it. A null fence is finished.
struct Fence {
  Timeline* timeline = nullptr;
  Epoch epoch = 0;

  /// Defined in timeline.hpp.
  [[nodiscard]] inline bool is_finished() const;
  /// Whether it is `queue`'s own or finished, so that the queue's later work comes after it.
  [[nodiscard]] bool precedes(const Timeline& queue) const {
    return timeline == &queue || is_finished();
  }
};

/// Fences of several timelines: the newest of each, unless it had finished when it was added.
class FenceSet {
 public:
  void reserve(std::size_t queues) { fences_.reserve(queues); }

  void add(Fence fence) {
    if (fence.is_finished()) return;
    const auto place = fences_.begin() + place_of(fence.timeline);
    if (place == fences_.end() || place->timeline != fence.timeline) {
      fences_.insert(place, fence);
    } else {
      place->epoch = std::max(place->epoch, fence.epoch);
    }
  }

  void add(const FenceSet& others) {
    for (const Fence fence : others.fences_) add(fence);
  }

  void drop_finished() {
    std::erase_if(fences_, [](Fence fence) { return fence.is_finished(); });
  }

  /// Null if all have finished.
  [[nodiscard]] Fence any_unfinished() const {
    const auto found = std::ranges::find_if_not(fences_, &Fence::is_finished);
    return found != fences_.end() ? *found : Fence{};
  }
  [[nodiscard]] bool are_finished() const { return any_unfinished().timeline == nullptr; }
  [[nodiscard]] bool covers(Fence fence) const {
    const auto place = fences_.begin() + place_of(fence.timeline);
    return place != fences_.end() && place->timeline == fence.timeline &&
           place->epoch >= fence.epoch;
  }

  [[nodiscard]] bool empty() const { return fences_.empty(); }
  [[nodiscard]] std::size_t size() const { return fences_.size(); }
  [[nodiscard]] auto begin() const { return fences_.begin(); }
  [[nodiscard]] auto end() const { return fences_.end(); }

 private:
  /// So many stay in the order in which they came, which is the same from run to run. The rest are
  /// sorted by their timelines' addresses.
  static constexpr std::ptrdiff_t kUnsorted = 8;

  /// Where the queue's fence is, or belongs.
  [[nodiscard]] std::ptrdiff_t place_of(const Timeline* queue) const {
    const auto sorted = begin() + std::min(kUnsorted, std::ssize(fences_));
    const auto early = std::ranges::find(begin(), sorted, queue, &Fence::timeline);
    if (early != sorted) return early - begin();
    return std::ranges::lower_bound(sorted, end(), queue, std::less<>(), &Fence::timeline) -
           begin();
  }

  std::vector<Fence> fences_;
};

}  // namespace streampool::engine
