#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "pool/base/biased_lock.hpp"
#include "pool/caching/block_metadata.hpp"
#include "pool/caching/free_lists.hpp"
#include "pool/caching/growth_plan.hpp"
#include "pool/caching/heap_snapshot.hpp"

namespace streampool::engine {

/// An allocation that its queue's cache could not serve, and what it has taken so far.
struct Miss {
  Request request;
  Timeline& queue;
  policy::GrowthGoal goal = policy::GrowthGoal::kLeastMemory;
  Misses cost{.count = 1};
};

struct SearchOptions {
  Arena::Effort effort = Arena::Effort::kThorough;
  /// Whether the queue may be made to wait for other queues.
  bool may_wait = false;
};

/// The arena that a pool's queues share, behind its lock. Each call is one step that other threads
/// see whole. The lock is never held across a driver call, and comes after a cache's.
class CentralHeap {
 public:
  enum class Drain : std::uint8_t { kLargeBlocks, kAllBlocks };

  /// A queue takes no more than `max_batch` small blocks at a time.
  CentralHeap(const Family& family, const Quota& quota, Owner& owner, std::size_t max_batch)
      : family_(family), quota_(quota), owner_(owner), arena_(owner, max_batch) {}

  /// Comes before any use of `queue` or its fences.
  void add_queue(Timeline& queue, bool is_among_many = false);

  // For queues' caches. Each also takes over the counts that the lists have yet to report.

  struct Refill {
    /// Null if nothing fits.
    Block* live = nullptr;
    /// More of its bucket, joined by `next`.
    Block* spare = nullptr;
  };
  /// In constant time. Unless `is_prepared`, it starts with `prepare_for_cut`.
  Refill refill(FreeLists& lists, const Request& request, std::size_t requested, Timeline& queue,
                bool is_prepared);
  /// Takes back the cached blocks that would spoil the place of a large one.
  void prepare_for_cut(FreeLists& lists) noexcept;
  void drain(FreeLists& lists, Drain drain) noexcept;
  /// Returns how many bytes it took.
  std::size_t halve(FreeLists& lists, BucketIndex bucket) noexcept;
  /// Frees a block that several queues may still be using, or throws with nothing changed.
  void deallocate_multi_fence(FreeLists& lists, Block& block, FenceSet fences,
                              BlockMetadata& metadata);
  void report(FreeLists& lists) noexcept;

  // For misses. The blocks come as from `Arena::take`, and the queue may use them at once.

  Block* take(Miss& miss, SearchOptions options);
  /// With a window's pieces the block is of no use until those are mapped. With no block, the plan
  /// says how to grow.
  std::pair<Block*, GrowthPlan> take_or_plan(Miss& miss, SearchOptions options,
                                             const PageHeap& pages, GrowthPlanner& planner);
  /// Takes back a block that is not live, whose own fence covers all work on it.
  void put(Block* block) noexcept;
  void put(Block* block, FenceSet fences);
  /// After this, one such call cannot fail.
  void prepare_to_put(const FenceSet& fences);

  // For finding out what has finished. These are as Arena's.

  std::vector<Fence> unfinished_work();
  void settle(Heap::Merging merging) noexcept;
  /// True if that left less pending for `queue`.
  bool narrow_fences(const Timeline& queue);
  bool has_large_pending(const Timeline& except);
  std::size_t turnover();
  /// All the memory of the side zones.
  std::size_t side_bytes();

  policy::Backlog backlog(const Miss& miss);
  struct DeviceBacklog {
    std::size_t returning_bytes = 0;
    std::size_t whole_device_bytes = 0;
  };
  /// Empty unless some memory has a device-wide fence other than that of `except`, which may be
  /// null.
  std::optional<DeviceBacklog> device_backlog(const Timeline* except);

  struct Idle {
    /// With the slabs that may come free when pending work ends.
    std::size_t free_bytes = 0;
    /// Of the free bytes.
    std::size_t pending_bytes = 0;
    bool is_work_pending = false;
  };
  /// Makes as much memory ready as it can with no driver call.
  Idle consolidate();
  /// What the heaps hold, and what they have needed since the last call.
  std::pair<std::size_t, std::size_t> restart_peaks();

  // For growing and shrinking.

  /// New addresses, as a gap.
  void add_region(Zone zone, Extent region, bool is_mapped, std::size_t least_block = 0);
  void admit_all();
  /// In a gap, under a finished fence.
  void add_memory(Zone zone, Extent memory, Fence fence);
  void set_spill(policy::Spill spill);

  struct IdlePages {
    Range* range = nullptr;
    Extent pages;
  };
  enum class Source : std::uint8_t { kAllHeaps, kLargestMainHoles };
  /// At least `bytes` of the pages that no queue uses, or all of them, from the top down.
  std::vector<IdlePages> take_idle_pages(std::size_t bytes, Source source, const PageHeap& pages);
  /// The same, from the largest holes of any heap, but from none that touches `spared`.
  std::vector<IdlePages> take_pages_to_move(std::size_t bytes, Extent spared,
                                            const PageHeap& pages);
  void put_back(const IdlePages& idle) noexcept;
  void remove(const IdlePages& idle, bool is_whole_region) noexcept;
  void note_shrinking() noexcept;

  void add_window(Extent reservation, Address start, const Windows::Mapped& mapped, Block& block);
  void extend_window(Window::Id id, const Windows::Mapped& mapped, Block& block);
  policy::WindowUsage window_usage();
  std::vector<Windows::Closed> evict_windows(policy::WindowUsage bound);
  std::vector<Windows::Closed> cut_windows_at(const std::vector<Extent>& pages);

  // For live blocks and statistics.

  /// As `Arena::split`.
  Block& split(Block& block, Address boundary);
  void set_fence(Block& block, Fence fence) noexcept;
  /// The live block that holds `address`, with the size that was asked for.
  std::optional<Extent> find_containing(Address address);
  std::size_t allocated_bytes();
  void reset_peak();
  /// For items, every cache has to be locked.
  void inspect(HeapSnapshot& snapshot);
  /// Its free memory alone, for which no cache need be locked.
  void inspect_free(HeapSnapshot& snapshot);
  /// Returns the bytes that the heaps hold.
  std::size_t check_invariants();

 private:
  void add_free_memory(HeapSnapshot& snapshot) SP_REQUIRES(lock_);
  void drain_before_cut(FreeLists& lists) noexcept SP_REQUIRES(lock_);
  ReuseFilter make_filter(Timeline& queue, SearchOptions options) const;
  void await(Block* blocks, const ReuseFilter& filter, Misses& cost) SP_EXCLUDES(lock_);

  BiasedLock lock_;
  /// Off the line that waiting threads keep reading.
  alignas(128) Usage usage_ SP_GUARDED_BY(lock_);
  /// As seen at misses, and never above what is reserved.
  std::size_t peak_in_use_ SP_GUARDED_BY(lock_) = 0;
  std::atomic<std::uint64_t> waits_{0};
  const Family& family_;
  const Quota& quota_;
  const Owner& owner_;
  Arena arena_ SP_GUARDED_BY(lock_);
};

// Cached large blocks would hide holes from the search, and placement would drift from step to
// step. And after a mass of small frees, the last few would pin slabs amid the large blocks.
inline void CentralHeap::drain_before_cut(FreeLists& lists) noexcept {
  lists.drain_large(arena_);
  if (!arena_.has_emptied_main_slab()) return;
  lists.drain_small(arena_);
  arena_.forget_emptied_slabs();
}

inline CentralHeap::Refill CentralHeap::refill(FreeLists& lists, const Request& request,
                                               std::size_t requested, Timeline& queue,
                                               bool is_prepared) {
  const LockGuard lock(lock_);
  if (!request.is_small() && !is_prepared) drain_before_cut(lists);
  ReuseFilter filter(queue);
  Refill found{arena_.take(request, filter, Arena::Effort::kQuick)};
  if (found.live != nullptr) {
    for (Block* block = found.live; block != nullptr; block = block->next)
      block->fence = filter.own();
    found.spare = found.live->next;
    lists.hand_out(*found.live, requested);
  } else {
    lists.drain_large(arena_);
  }
  lists.report(usage_);
  return found;
}

}  // namespace streampool::engine
