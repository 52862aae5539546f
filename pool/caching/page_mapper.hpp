#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/caching/load_monitor.hpp"
#include "pool/caching/reclaimer.hpp"
#include "pool/pages/page_heap.hpp"
#include "pool/pages/retired_segments.hpp"
#include "pool/policy/pacing.hpp"

namespace streampool::engine {

/// Moves memory between the driver and the central heap, and maps windows. It alone changes the
/// quota. Its lock is held across slow driver calls, so no warm call takes it, and it comes before
/// a cache's.
class PageMapper {
 public:
  PageMapper(const PoolContext& context, const Settings& settings, Owner& owner, Quota& quota,
             CentralHeap& central, Reclaimer& reclaimer, LoadMonitor& monitor);

  /// As `CentralHeap::take`, by a new window or new memory if need be. Null if that is refused.
  Block* take_or_grow(Miss& miss, SearchOptions options) SP_EXCLUDES(mutex_);
  /// Adds memory that is not the driver's to give or take, and that uses up the whole limit.
  void adopt(Extent memory) SP_EXCLUDES(mutex_);

  struct Idle : CentralHeap::Idle {
    std::size_t headroom_under_limit = 0;
  };
  /// Empties every cache, and polls all that the free memory awaits.
  Idle gather_idle() SP_EXCLUDES(mutex_);
  /// Gives back at least `bytes` of the pages that are known to be idle, or all of them.
  std::size_t shrink(std::size_t bytes) SP_EXCLUDES(mutex_);
  /// The same, for a program that may well grow the pool again.
  std::size_t trim(std::size_t bytes) SP_EXCLUDES(mutex_);
  /// The page that holds `address` of a live block in a window, by the window's addresses.
  Extent page_in_window(const Block& block, Address address) SP_EXCLUDES(mutex_);
  /// By address, with the segments that are in heaps. Each goes back only as a whole.
  std::vector<Extent> pages() SP_EXCLUDES(mutex_);
  /// For the end of a pool that has never had a block.
  void release_all() noexcept SP_EXCLUDES(mutex_);

  /// A segment for one block, which goes to `retired` in the end. Empty if it is refused.
  std::optional<Extent> allocate_unpooled(Layout layout, bool releases_first, Misses& cost)
      SP_EXCLUDES(mutex_);
  RetiredSegments& retired() { return retired_; }
  /// Gives back those whose frees have finished, and returns how many bytes that was.
  std::size_t release_retired() SP_EXCLUDES(mutex_);

  /// While it is paused, nothing is mapped for a request.
  void set_paused(bool is_paused) SP_EXCLUDES(mutex_);
  /// While they are frozen no page goes back, since copies that no fence covers may be under way.
  void set_frozen(bool are_pages_frozen) SP_EXCLUDES(mutex_);
  /// For putting other pages under live blocks. No other thread changes the pages meanwhile.
  void with_pages(const std::function<void(PageHeap&)>& call) SP_EXCLUDES(mutex_);

  void set_limit(std::size_t limit) SP_EXCLUDES(mutex_);
  void reset_peak() SP_EXCLUDES(mutex_);
  void check_invariants() SP_EXCLUDES(mutex_);

  // These take no lock.
  policy::GrowthPause& growth_pause() { return growth_pause_; }
  [[nodiscard]] bool can_map() const SP_NO_LOCK_ANALYSIS { return pages_.can_map(); }
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  void check_not_paused() const;
  [[nodiscard]] std::size_t vacant_bytes() const SP_NO_LOCK_ANALYSIS {
    return pages_.vacant_bytes();
  }
  [[nodiscard]] std::size_t foreign_bytes() const SP_NO_LOCK_ANALYSIS {
    return pages_.foreign_bytes();
  }
  /// Whether it holds segments that the driver takes back only once the device is idle.
  [[nodiscard]] bool blocks_to_release() const SP_NO_LOCK_ANALYSIS {
    return pages_.blocks_to_release() && (pages_.has_segments() || retired_.bytes() != 0);
  }
  [[nodiscard]] std::uint64_t driver_calls() const SP_NO_LOCK_ANALYSIS {
    return pages_.driver_calls();
  }
  /// Windows made so far.
  [[nodiscard]] std::uint64_t stitches() const { return stitches_; }
  /// Times that idle pages have gone back for new ones, in place of a window.
  [[nodiscard]] std::uint64_t moves() const { return moves_; }

 private:
  bool grow(const GrowthPlan& plan, Layout whole, Fence fence) SP_REQUIRES(mutex_);
  std::optional<Extent> add_region(const GrowthPlan& plan, Layout whole) SP_REQUIRES(mutex_);
  bool release_idle_for(const GrowthPlan& plan) SP_REQUIRES(mutex_);
  void poll_before_move(std::size_t bytes);
  void release_for_move(const GrowthPlan& plan) SP_REQUIRES(mutex_);
  std::size_t release_idle(std::size_t bytes, CentralHeap::Source source) SP_REQUIRES(mutex_);
  std::size_t release(std::vector<CentralHeap::IdlePages> idle, bool may_block) SP_REQUIRES(mutex_);
  bool stitch(Block& block, const WindowPlan& plan) SP_REQUIRES(mutex_);
  bool map_window(Block& block, const WindowPlan& plan) SP_REQUIRES(mutex_);
  void evict_windows(policy::WindowUsage bound) SP_REQUIRES(mutex_);
  void review_headroom(std::size_t next_growth) SP_REQUIRES(mutex_);

  Device& device_;
  QueueProvider& queues_;
  Quota& quota_;
  CentralHeap& central_;
  Reclaimer& reclaimer_;
  LoadMonitor& monitor_;
  const std::chrono::nanoseconds max_wait_;
  policy::GrowthPause growth_pause_;
  RetiredSegments retired_;
  std::atomic<std::uint64_t> stitches_{0};
  std::atomic<std::uint64_t> moves_{0};
  std::atomic<bool> is_paused_{false};

  Mutex mutex_;
  PageHeap pages_ SP_GUARDED_BY(mutex_);
  GrowthPlanner planner_ SP_GUARDED_BY(mutex_);
  std::size_t adopted_bytes_ SP_GUARDED_BY(mutex_) = 0;
  bool are_pages_frozen_ SP_GUARDED_BY(mutex_) = false;
};

}  // namespace streampool::engine
