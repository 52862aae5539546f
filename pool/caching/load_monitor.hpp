#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "pool/caching/cache_table.hpp"
#include "pool/order/timeline_table.hpp"
#include "pool/pages/quota.hpp"
#include "pool/policy/policy.hpp"

namespace streampool::engine {

/// Gives the policy a pool's load, and makes the decisions that warm calls have no time for.
class LoadMonitor {
 public:
  LoadMonitor(const Quota& quota, const CacheTable& caches, const TimelineTable& timelines)
      : quota_(quota), caches_(caches), timelines_(timelines) {}

  [[nodiscard]] policy::PoolLoad load() const {
    return {.reserved_bytes = quota_.reserved(),
            .queue_count = caches_.count(),
            .active_queue_count = caches_.active_count(),
            .device_queue_count = timelines_.count(),
            .max_pending = has_max_pending_ ? std::optional(max_pending_.load()) : std::nullopt,
            .is_near_limit = is_near_limit_};
  }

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
  /// `added` is a cache that is new, if there is one.
  void review_events(QueueCache* added = nullptr) {
    const LockGuard lock(mutex_);
    const std::int64_t interval = policy::event_interval(load());
    if (added != nullptr) added->set_event_interval(interval);
    if (std::exchange(event_interval_, interval) == interval) return;
    caches_.for_each([&](QueueCache& cache) { cache.set_event_interval(interval); });
  }

 private:
  Mutex mutex_;
  std::int64_t event_interval_ SP_GUARDED_BY(mutex_) = policy::kNoEvents;
  std::atomic<std::size_t> max_pending_{0};
  std::atomic<bool> has_max_pending_{false};
  std::atomic<bool> is_near_limit_{false};
  const Quota& quota_;
  const CacheTable& caches_;
  const TimelineTable& timelines_;
};

}  // namespace streampool::engine
