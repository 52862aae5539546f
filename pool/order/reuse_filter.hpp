#pragma once

#include <algorithm>
#include <cstddef>

#include "pool/order/timeline.hpp"

namespace streampool::engine {

/// The ordering side of one attempt to get memory: which free memory a queue may take, and the
/// unfinished work that comes with what it took. Placement knows of ordering only through this.
class ReuseFilter {
 public:
  /// Takes only memory that the queue may use at once.
  explicit ReuseFilter(Timeline& queue) : queue_(queue) {}

  /// Also takes memory that the queue can wait for. `queue_count` makes room for the fences, so
  /// that nothing throws halfway through a change to the heap.
  static ReuseFilter with_waits(Timeline& queue, std::size_t queue_count) {
    ReuseFilter filter(queue);
    filter.may_wait_ = true;
    filter.awaited_.reserve(queue_count);
    return filter;
  }

  [[nodiscard]] Timeline& queue() const { return queue_; }
  [[nodiscard]] bool may_wait() const { return may_wait_; }

  /// Once true, it stays so, whatever other threads do.
  [[nodiscard]] bool accepts(Fence fence) const {
    return fence.precedes(queue_) || queue_.follows(fence) ||
           (may_wait_ && fence.timeline->can_wait_for(fence.epoch));
  }
  /// Whether it may accept another queue's unfinished fence.
  [[nodiscard]] bool reaches_others() const { return may_wait_ || queue_.follows_any(); }

  /// A guess at how long the queue would wait, in epochs.
  [[nodiscard]] Epoch delay(Fence fence) const {
    if (fence.timeline == nullptr || fence.timeline == &queue_ || queue_.follows(fence)) return 0;
    return fence.epoch - std::min(fence.epoch, fence.timeline->finished());
  }

  /// Notes the fence, an accepted one, of memory that is being taken.
  void inherit(Fence fence) {
    if (fence.timeline == &queue_) {
      own_epoch_ = std::max(own_epoch_, fence.epoch);
    } else if (!fence.is_finished() && queue_.follows(fence)) {
      own_epoch_ = std::max(own_epoch_, queue_.follows_since());
    } else if (may_wait_) {
      awaited_.add(fence);
    }
  }

  /// The queue's own earlier work on the memory taken.
  [[nodiscard]] Fence own() const { return {&queue_, own_epoch_}; }
  /// Other queues' work on it, for which the queue must wait before the memory is handed out.
  [[nodiscard]] const FenceSet& awaited() const { return awaited_; }

 private:
  Timeline& queue_;
  bool may_wait_ = false;
  Epoch own_epoch_ = 0;
  FenceSet awaited_;
};

}  // namespace streampool::engine
