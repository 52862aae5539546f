#pragma once

#include <cstdint>

#include "pool/order/timeline.hpp"

namespace streampool::engine {

/// The queues of one timeline that use a block. It does not keep the timeline from passing to other
/// queues, so a block that outlives many queues costs no more than one that outlives a few.
class QueueUser {
 public:
  /// The caller keeps `queue` from passing on during this call, and during `renew`.
  explicit QueueUser(Timeline& queue)
      : timeline_(&queue), first_(queue.generation()), last_(first_) {}
  /// Adds the queue that has the timeline now.
  void renew() { last_ = timeline_->generation(); }

  [[nodiscard]] Timeline* timeline() const { return timeline_; }

  /// Visits the timelines that stand for those queues now. A queue that has been destroyed and has
  /// finished needs none. One that has left its timeline, but may still exist, is the whole device.
  template <typename Visit>
  void for_each(Visit visit) const {
    if (timeline_->generation() == last_) visit(*timeline_);
    // Second, since the timeline may pass on during the first visit.
    if (timeline_->last_surviving_generation() >= first_) visit(timeline_->whole_device());
  }

 private:
  Timeline* timeline_;
  std::uint64_t first_;
  std::uint64_t last_;
};

}  // namespace streampool::engine
