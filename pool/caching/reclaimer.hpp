#pragma once

#include <cstddef>
#include <cstdint>

#include "pool/caching/cache_table.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/order/timeline.hpp"

namespace streampool::engine {

/// Brings cached blocks to the centre, and finds out which frees have finished.
class Reclaimer {
 public:
  enum class Drain : std::uint8_t { kLargeBlocks, kAllBlocks };

  Reclaimer(CentralHeap& central, const CacheTable& caches) : central_(central), caches_(caches) {}

  /// Whether to reclaim before `queue` cuts a large block. While queues keep up, that places blocks
  /// just as one queue would, which keeps the heap small and the same from step to step.
  /// Needs CentralHeap's lock, and the queue's own large blocks drained.
  bool is_due(const Timeline& queue);

  /// Leaves alone the events and the small blocks of `asker`, which may be null. Needs no lock
  /// held.
  void reclaim(Drain drain, const Timeline* asker, DeviceEvent device_event = DeviceEvent::kNone);

  [[nodiscard]] bool is_crowded() const { return caches_.count() > kManyQueues; }
  /// After a reclaim for `request`: misses of its sort, small or large, may do without another
  /// until the centre has handed out `bytes` more. With 0, none may. These two take CentralHeap's
  /// lock.
  void put_off_next(const Request& request, std::size_t bytes);
  bool is_put_off(const Request& request);

 private:
  [[nodiscard]] std::size_t turnover() const;

  /// Each large cut earns one credit, and `is_due` needs some. That bounds the driver calls for
  /// each cut where many threads take turns.
  static constexpr std::int64_t kMaxCredit = 1024;
  static constexpr std::int64_t kCreditPerPoll = 8;
  static constexpr std::int64_t kCachesPerCredit = 16;
  /// Queues count as keeping up once so many reclaims in a row have found all work finished.
  static constexpr int kCalmReclaims = 16;

  CentralHeap& central_;
  const CacheTable& caches_;
  // Under CentralHeap's lock.
  std::int64_t credit_ = kMaxCredit;
  int reclaims_until_calm_ = 0;
  /// The turnovers up to which misses need no reclaim.
  std::size_t small_put_off_until_ = 0;
  std::size_t large_put_off_until_ = 0;
};

}  // namespace streampool::engine
