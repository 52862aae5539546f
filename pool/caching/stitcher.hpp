#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/caching/central_heap.hpp"
#include "pool/caching/reclaimer.hpp"
#include "pool/pages/page_heap.hpp"
#include "pool/pages/quota.hpp"

namespace streampool::engine {

/// Maps and unmaps windows. Only the thread that may use `backing` may use it.
class Stitcher {
 public:
  Stitcher(CentralHeap& central, Reclaimer& reclaimer, PageHeap& backing, const Quota& quota)
      : central_(central), reclaimer_(reclaimer), backing_(backing), quota_(quota) {}

  struct Plan {
    /// Runs of whole free pages.
    std::vector<Extent> pieces;
    /// What they fall short by.
    std::size_t missing_bytes = 0;
  };
  // These two need CentralHeap's lock, which the calls below take for themselves.
  [[nodiscard]] Plan plan(std::size_t size, const ReuseFilter& filter) const;
  /// Whether pending work has kept windows open until there are twice as many as the pool keeps.
  [[nodiscard]] bool is_overrun() const;

  /// Gives a block that was taken from `pieces` its one address. False if the driver refuses.
  bool stitch(Block& block, std::vector<Extent> pieces);

  /// Unmaps every alias of these pages, which no queue uses. They are sorted by address.
  void unmap_aliases(const std::vector<Extent>& pages);

  /// Windows made so far. Any thread may ask.
  [[nodiscard]] std::uint64_t stitches() const { return stitches_; }

 private:
  void evict(std::size_t count_allowed, std::size_t bytes_allowed);

  CentralHeap& central_;
  Reclaimer& reclaimer_;
  PageHeap& backing_;
  const Quota& quota_;
  std::atomic<std::uint64_t> stitches_{0};
};

}  // namespace streampool::engine
