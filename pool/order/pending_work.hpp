#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "pool/order/timeline.hpp"

namespace streampool::engine {

/// Which queues a pool's free memory is waiting for, and up to where.
class PendingWork {
 public:
  void add_queue(const Timeline& queue) {
    if (queue.slot() >= newest_.size()) newest_.resize(queue.slot() + 1);
    listed_.reserve(newest_.capacity());
  }

  void note(Fence fence) noexcept {
    if (fence.timeline == nullptr) return;
    Epoch& newest = newest_[fence.timeline->slot()];
    if (fence.epoch <= newest) return;
    if (newest == 0) listed_.push_back(fence.timeline);
    newest = fence.epoch;
  }

  /// Whether some of it is device-wide, leaving out that of `except`.
  [[nodiscard]] bool awaits_device(const Timeline* except) const {
    return std::ranges::any_of(listed_, [&](const Timeline* queue) {
      return queue != except && queue->is_device_wide() &&
             newest_[queue->slot()] > queue->finished();
    });
  }

  /// The newest fence of each queue, unless it has finished.
  std::vector<Fence> unfinished() {
    std::erase_if(listed_, [&](const Timeline* queue) {
      Epoch& newest = newest_[queue->slot()];
      if (newest <= queue->finished()) newest = 0;
      return newest == 0;
    });
    std::vector<Fence> fences;
    fences.reserve(listed_.size());
    for (Timeline* queue : listed_) fences.push_back({queue, newest_[queue->slot()]});
    return fences;
  }

 private:
  std::vector<Epoch> newest_;  // By the timeline's slot; 0 unless it is listed.
  std::vector<Timeline*> listed_;
};

}  // namespace streampool::engine
