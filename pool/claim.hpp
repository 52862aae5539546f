#pragma once

#include <algorithm>
#include <cstddef>

#include "pool/timeline.hpp"

namespace streampool::engine {

/// The ordering side of one attempt to get memory: which free memory a queue may take, and the
/// unfinished work that comes with what it took. Placement knows of ordering only through this.
class Claim {
 public:
  /// Takes only memory that the queue may use at once.
  explicit Claim(Timeline& queue) : queue_(queue) {}

  /// Also takes memory that the queue can wait for. `queue_count` makes room for the stamps, so
  /// that nothing throws halfway through a change to the heap.
  static Claim with_waits(Timeline& queue, std::size_t queue_count) {
    Claim claim(queue);
    claim.may_wait_ = true;
    claim.awaited_.reserve(queue_count);
    return claim;
  }

  [[nodiscard]] Timeline& queue() const { return queue_; }
  [[nodiscard]] bool may_wait() const { return may_wait_; }

  /// Once true, it stays so, whatever other threads do.
  [[nodiscard]] bool accepts(Stamp stamp) const {
    return stamp.precedes(queue_) || queue_.follows(stamp) ||
           (may_wait_ && stamp.timeline->can_wait_for(stamp.epoch));
  }
  /// Whether it may accept another queue's unfinished stamp.
  [[nodiscard]] bool reaches_others() const { return may_wait_ || queue_.follows_any(); }

  /// A guess at how long the queue would wait, in epochs.
  [[nodiscard]] Epoch delay(Stamp stamp) const {
    if (stamp.timeline == nullptr || stamp.timeline == &queue_ || queue_.follows(stamp)) return 0;
    return stamp.epoch - std::min(stamp.epoch, stamp.timeline->finished());
  }

  /// Notes the stamp, an accepted one, of memory that is being taken.
  void inherit(Stamp stamp) {
    if (stamp.timeline == &queue_) {
      own_epoch_ = std::max(own_epoch_, stamp.epoch);
    } else if (!stamp.is_finished() && queue_.follows(stamp)) {
      own_epoch_ = std::max(own_epoch_, queue_.follows_since());
    } else if (may_wait_) {
      awaited_.add(stamp);
    }
  }

  /// The queue's own earlier work on the memory taken.
  [[nodiscard]] Stamp own() const { return {&queue_, own_epoch_}; }
  /// Other queues' work on it, for which the queue must wait before the memory is handed out.
  [[nodiscard]] const StampSet& awaited() const { return awaited_; }

 private:
  Timeline& queue_;
  bool may_wait_ = false;
  Epoch own_epoch_ = 0;
  StampSet awaited_;
};

}  // namespace streampool::engine
