#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "pool/timeline.hpp"

namespace streampool::engine {

/// The newest unfinished stamp of each of a few queues.
class StampSet {
 public:
  void reserve(std::size_t queues) { stamps_.reserve(queues); }

  void add(Stamp stamp) {
    if (stamp.is_finished()) return;
    const auto known = std::ranges::find(stamps_, stamp.timeline, &Stamp::timeline);
    if (known == stamps_.end()) {
      stamps_.push_back(stamp);
    } else {
      known->epoch = std::max(known->epoch, stamp.epoch);
    }
  }

  void drop_finished() {
    std::erase_if(stamps_, [](Stamp stamp) { return stamp.is_finished(); });
  }

  [[nodiscard]] bool empty() const { return stamps_.empty(); }
  [[nodiscard]] std::size_t size() const { return stamps_.size(); }
  [[nodiscard]] auto begin() const { return stamps_.begin(); }
  [[nodiscard]] auto end() const { return stamps_.end(); }

 private:
  std::vector<Stamp> stamps_;
};

}  // namespace streampool::engine
