#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

#include "pool/caching/cache_table.hpp"
#include "pool/order/timeline_table.hpp"
#include "pool/pages/quota.hpp"
#include "pool/policy/policy.hpp"

namespace streampool::engine {

/// Gives the policy a pool's load, and keeps the decisions that warm calls have no time to make.
/// It takes no lock.
class LoadMonitor {
 public:
  LoadMonitor(const Quota& quota, const CacheTable& caches, const TimelineTable& timelines)
      : quota_(quota), caches_(caches), timelines_(timelines) {}

  [[nodiscard]] policy::PoolLoad load() const {
    return {.reserved_bytes = quota_.reserved(),
            .queue_count = caches_.count(),
            .device_queue_count = timelines_.count(),
            .max_pending = has_max_pending_ ? std::optional(max_pending_.load()) : std::nullopt,
            .is_near_limit = is_near_limit_};
  }
  [[nodiscard]] const EventInterval& event_interval() const { return event_interval_; }

  void set_max_pending(std::optional<std::size_t> bytes) {
    if (bytes) max_pending_ = *bytes;
    has_max_pending_ = bytes.has_value();
    review_events();
  }
  /// After the pool has grown or shrunk, or its limit has changed.
  void review_headroom(std::size_t next_growth) {
    is_near_limit_ = policy::is_near_limit(quota_.reserved(), quota_.headroom(), next_growth);
    review_events();
  }
  void review_events() { event_interval_ = policy::event_interval(load()); }

 private:
  EventInterval event_interval_{policy::kNoEvents};
  std::atomic<std::size_t> max_pending_{0};
  std::atomic<bool> has_max_pending_{false};
  std::atomic<bool> is_near_limit_{false};
  const Quota& quota_;
  const CacheTable& caches_;
  const TimelineTable& timelines_;
};

}  // namespace streampool::engine
