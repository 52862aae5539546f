#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "pool/caching/central_heap.hpp"
#include "pool/caching/reclaimer.hpp"
#include "pool/caching/stitcher.hpp"
#include "pool/pages/page_heap.hpp"
#include "pool/pages/quota.hpp"

namespace streampool::engine {

/// Moves memory between the driver and the heaps, and decides how much.
///
/// Every call needs the lock. It is held across slow driver calls, so no warm call takes it, and it
/// is locked before any other.
class Grower {
 public:
  Grower(const PoolContext& context, const Settings& settings, CentralHeap& central,
         Reclaimer& reclaimer, SegmentSource& slabs, Quota& quota)
      : slab_size_(round_up(settings.min_growth, kMinPage)),
        central_(central),
        quota_(quota),
        backing_(context, settings.mapping, slabs, quota, central.owner()),
        stitcher_(central, reclaimer, backing_, quota) {}

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  enum class Aim : std::uint8_t {
    kLeastMemory,  ///< Stitch what is free, and add only what that lacks.
    kNoWindow,
    kLeastTime,  ///< No window, and large pages.
  };

  /// What it takes to meet a request that fits nowhere: a new window if there are `pieces`, and
  /// otherwise new memory.
  struct Step {
    std::vector<Extent> pieces;
    Zone zone = Zone::kMain;
    /// What a new region would have to hold.
    Layout layout;
    /// The request's, where `layout` is only what a window lacks. A segment cannot be stitched.
    Layout whole{};
    std::optional<Heap::Growth> in_place;
    /// To be added even if less would do.
    std::size_t least_bytes = 0;
    std::size_t largest_page = 0;
  };
  /// Needs CentralHeap's lock too, which the calls below take for themselves.
  [[nodiscard]] Step plan(const Request& request, const ReuseFilter& filter, Aim aim) const;

  /// The new memory carries `fence`, a finished one. False if it is refused.
  bool grow(const Step& step, Fence fence);
  /// Adds memory that is not the driver's to give or take, and that uses up the whole limit.
  void adopt(Extent loan);
  /// Gives back at least `bytes` of the pages that are known to be idle, or all of them.
  std::size_t shrink(std::size_t bytes);

  Stitcher& stitcher() { return stitcher_; }
  [[nodiscard]] const Stitcher& stitcher() const { return stitcher_; }
  [[nodiscard]] const PageHeap& backing() const { return backing_; }
  /// For the end of a pool that has never had a block.
  void release_all() noexcept { backing_.release_all(); }

 private:
  std::optional<Extent> map_pages(Extent gap, std::size_t bytes, const Step& step);
  std::optional<Extent> add_region(const Step& step);

  std::mutex mutex_;
  const std::size_t slab_size_;
  CentralHeap& central_;
  Quota& quota_;
  PageHeap backing_;
  Stitcher stitcher_;
};

}  // namespace streampool::engine
