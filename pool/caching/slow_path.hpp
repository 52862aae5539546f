#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "pool/base/pool_group.hpp"
#include "pool/caching/cache_table.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/caching/grower.hpp"
#include "pool/caching/reclaimer.hpp"
#include "pool/pages/pool_context.hpp"
#include "pool/pages/quota.hpp"
#include "pool/pages/segment_source.hpp"
#include "pool/pages/unpooled.hpp"
#include "pool/policy/growth_pause.hpp"
#include "pool/policy/settings.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// An allocation that has missed, and what it has taken so far.
struct Miss {
  Request request;
  Timeline& queue;
  Misses cost{.count = 1};
};

/// What happens when a queue's cache and the quick look at the heap both miss: it tries one source
/// of memory after another, cheapest first. Call it with no lock held.
class SlowPath final : public PoolGroup::Member {
 public:
  SlowPath(const PoolContext& context, const Settings& settings, CentralHeap& central,
           const CacheTable& caches, Reclaimer& reclaimer);

  /// As `CentralHeap::take`, and ordered for the queue. Null is out-of-memory.
  Block* obtain(Miss& miss);

  /// A driver allocation of its own. Null is out-of-memory.
  Block* obtain_unpooled(Layout layout, Misses& cost);
  /// Gives back those whose frees have finished, and returns how many bytes that was.
  std::size_t release_unpooled();

  /// False if the memory cannot be had.
  bool take_initial_size();
  /// As `Grower::adopt`.
  void adopt(Extent loan);

  /// `release` runs first in each trim, and gives the bytes that it still holds for pending work.
  /// For before the pool has any memory.
  void before_each_trim(std::function<std::size_t()> release) { before_trim_ = std::move(release); }
  /// For the pool's end, before what its trims call has gone.
  void close() noexcept;
  Trimmed trim(std::size_t bytes) override;
  /// Until no more than `bytes` are reserved, or nothing is idle.
  Trimmed trim_to(std::size_t bytes) { return trim(less_or_zero(quota_.reserved(), bytes)); }
  /// Whether a trim may wait for the device.
  [[nodiscard]] bool blocks_to_trim() const;
  /// Whether it would, as far as the device's promised queues tell. Meanwhile the driver holds up
  /// other threads too, so a trim that nobody asked for is better put off.
  bool would_block_to_trim() {
    return blocks_to_trim() && !device_.timelines().are_promised_queues_idle();
  }
  /// What is reserved above a lower limit goes back as far as it is idle.
  void set_limit(std::size_t limit);

  /// As in Settings.
  [[nodiscard]] std::optional<std::size_t> max_pending() const {
    return has_max_pending_ ? std::optional(max_pending_.load()) : std::nullopt;
  }
  void set_max_pending(std::optional<std::size_t> bytes);

  /// How many bytes a queue may free before it records an event for others to wait on.
  [[nodiscard]] std::int64_t event_allowance() const {
    return event_allowance_.load(std::memory_order_relaxed);
  }
  void review_event_allowance();

  void reset_peak();
  [[nodiscard]] bool can_stitch() const { return grower_.backing().can_stitch(); }
  Unpooled& unpooled() { return unpooled_; }
  [[nodiscard]] const Quota& quota() const { return quota_; }
  [[nodiscard]] std::uint64_t driver_calls() const {
    return grower_.backing().driver_calls() + unpooled_.driver_calls();
  }
  [[nodiscard]] std::uint64_t stitches() const { return grower_.stitcher().stitches(); }
  [[nodiscard]] std::uint64_t waits() const { return waits_; }

 private:
  /// What an attempt may do.
  struct Means {
    CentralHeap::Effort effort = CentralHeap::Effort::kThorough;
    bool wait = false;
    Grower::Aim aim = Grower::Aim::kLeastMemory;
  };

  /// The free memory that other queues keep from a request.
  struct Backlog {
    std::size_t bytes = 0;
    /// Whether that is more than `max_pending`, or by default than the pool tolerates.
    bool is_excessive = false;
    /// Whether it is so much of the pool that holes change from one miss to the next.
    bool is_churning = false;
  };

  struct Idle {
    /// With the slabs that may come free when pending work ends.
    std::size_t free_bytes = 0;
    /// Of the free bytes.
    std::size_t pending_bytes = 0;
    bool is_work_pending = false;
    std::size_t headroom_under_limit = 0;
  };

  struct Outcome {
    Block* block = nullptr;
    /// With no block: whether pending work may yet make room.
    bool is_worth_waiting = false;
  };

  bool should_grow_at_once(const Request& request);
  bool narrow_fences(const Timeline& queue);
  Idle gather_idle();
  Block* remake(Miss& miss, Means means);
  ReuseFilter make_filter(Timeline& queue, Means means);
  Block* take(Miss& miss, Means means);
  Backlog backlog(const Request& request, const Timeline& queue);
  Block* take_behind_device(Miss& miss);
  Block* await_backlog(Miss& miss);
  Block* await_on_host(Miss& miss);
  Block* pause_before_growing(Miss& miss);
  Block* extend(Miss& miss, Means means);
  void order(Block* blocks, const ReuseFilter& filter, Misses& cost);
  Block* last_resort(Miss& miss);
  Outcome try_every_source(Miss& miss);
  Trimmed trim_siblings(std::size_t bytes);
  std::size_t shrink(std::size_t bytes);
  void review_headroom(std::size_t next_growth);

  std::atomic<std::int64_t> event_allowance_;
  std::atomic<std::size_t> max_pending_;
  std::atomic<bool> has_max_pending_;
  std::atomic<bool> is_near_limit_{false};
  std::atomic<std::uint64_t> waits_{0};
  /// As seen at misses, and never above what is reserved. Under CentralHeap's lock.
  std::size_t peak_in_use_ = 0;
  GrowthPause growth_pause_;

  QueueProvider& queues_;
  Device& device_;
  PoolGroup& siblings_;
  const MemoryKind kind_;
  Observer* const observer_;
  const Settings settings_;
  CentralHeap& central_;
  const CacheTable& caches_;
  Reclaimer& reclaimer_;
  Quota quota_;
  SegmentSource slabs_;
  Grower grower_;
  Unpooled unpooled_;
  std::function<std::size_t()> before_trim_;

  // Last, so that other pools call in only while all the rest exists.
  std::optional<PoolGroup::Membership> among_siblings_;
  std::optional<PoolGroup::Membership> in_budget_;
};

}  // namespace streampool::engine
