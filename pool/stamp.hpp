#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace streampool::engine {

class Timeline;

/// A stretch of one queue's work. Epochs only count up, and epoch 0 is always finished.
using Epoch = std::uint64_t;

/// Work that may still touch some memory: one queue's, up to the end of an epoch.
struct Stamp {
  Timeline* timeline = nullptr;
  Epoch epoch = 0;

  /// Defined in timeline.hpp.
  [[nodiscard]] inline bool is_finished() const;
  /// Whether it is `queue`'s own or finished, so that the queue's later work comes after it.
  [[nodiscard]] bool precedes(const Timeline& queue) const {
    return timeline == &queue || is_finished();
  }
};

/// The newest unfinished stamp of each of some queues.
class StampSet {
 public:
  void reserve(std::size_t queues) { stamps_.reserve(queues); }

  void add(Stamp stamp) {
    if (stamp.is_finished()) return;
    const auto place = stamps_.begin() + place_of(stamp.timeline);
    if (place == stamps_.end() || place->timeline != stamp.timeline) {
      stamps_.insert(place, stamp);
    } else {
      place->epoch = std::max(place->epoch, stamp.epoch);
    }
  }

  void drop_finished() {
    std::erase_if(stamps_, [](Stamp stamp) { return stamp.is_finished(); });
  }

  /// Null if all have finished.
  [[nodiscard]] Stamp any_unfinished() const {
    const auto found = std::ranges::find_if_not(stamps_, &Stamp::is_finished);
    return found != stamps_.end() ? *found : Stamp{};
  }
  [[nodiscard]] bool covers(Stamp stamp) const {
    const auto place = stamps_.begin() + place_of(stamp.timeline);
    return place != stamps_.end() && place->timeline == stamp.timeline &&
           place->epoch >= stamp.epoch;
  }

  [[nodiscard]] bool empty() const { return stamps_.empty(); }
  [[nodiscard]] std::size_t size() const { return stamps_.size(); }
  [[nodiscard]] auto begin() const { return stamps_.begin(); }
  [[nodiscard]] auto end() const { return stamps_.end(); }

 private:
  /// So many stay in the order in which they came, which is the same from run to run. The rest are
  /// sorted by their timelines' addresses.
  static constexpr std::ptrdiff_t kUnsorted = 8;

  /// Where the queue's stamp is, or belongs.
  [[nodiscard]] std::ptrdiff_t place_of(const Timeline* queue) const {
    const auto sorted = begin() + std::min(kUnsorted, std::ssize(stamps_));
    const auto early = std::ranges::find(begin(), sorted, queue, &Stamp::timeline);
    if (early != sorted) return early - begin();
    return std::ranges::lower_bound(sorted, end(), queue, std::less<>(), &Stamp::timeline) -
           begin();
  }

  std::vector<Stamp> stamps_;
};

}  // namespace streampool::engine
