#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "pool/heap/region_map.hpp"
#include "pool/pages/pool_context.hpp"
#include "pool/pages/quota.hpp"
#include "pool/pages/segment_source.hpp"
#include "pool/policy/request.hpp"
#include "pool/policy/settings.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// What a pool holds of the driver's: addresses, and the pages behind them. A segment is a
/// region with one page. One thread at a time may use it. A call that fails changes nothing, and
/// none fails to give back.
class PageHeap {
 public:
  PageHeap(const PoolContext& context, Mapping mapping, SegmentSource& segments, Quota& quota,
           Owner& owner);
  PageHeap(const PageHeap&) = delete;
  PageHeap& operator=(const PageHeap&) = delete;
  /// Pages that are still mapped stay so: blocks in them may be in use.
  ~PageHeap();

  /// Null if such a pool's heap is made of segments.
  static PageProvider* choose_mapper(const PoolContext& context, Mapping mapping);

  [[nodiscard]] bool can_map() const { return mapper_ != nullptr; }
  [[nodiscard]] bool can_stitch() const { return can_stitch_; }

  /// Addresses to map pages into: `wanted` bytes, or as many as the driver gives, down to `least`.
  std::optional<Extent> reserve_region(std::size_t least, std::size_t wanted);
  /// Maps at least `bytes` at the start of `gap`, in pages of at most `largest_page` if it can.
  std::optional<Extent> map_pages(Extent gap, std::size_t bytes, std::size_t largest_page);
  /// With room for `layout`, and of `wanted` bytes if there is memory to spare.
  std::optional<Extent> allocate_segment(Layout layout, std::size_t wanted);
  /// Gives back whole, adjacent pages that no queue uses and no window maps. True if their region
  /// went with them.
  bool release(Extent pages) noexcept;
  void release_all() noexcept {
    while (!pages_.empty()) release(page_at(pages_.begin()->first));
  }

  /// Maps runs of whole pages again, side by side, at new addresses.
  std::optional<Extent> map_window(const std::vector<Extent>& pieces);
  /// Either may be empty.
  void unmap_window(Extent mapped, Extent reservation) noexcept;

  /// The span of the pages that lie wholly in `extent`; empty if there are none.
  [[nodiscard]] Extent whole_pages(Extent extent) const;
  /// The page that holds `address`.
  [[nodiscard]] Extent page_at(Address address) const;
  [[nodiscard]] bool is_plain(Address page) const { return !pages_.at(page).handle; }

  // Any thread may ask these.
  /// What all pools hold.
  static std::size_t addresses_of_process();
  [[nodiscard]] bool has_segments() const { return segment_count_ != 0; }
  [[nodiscard]] std::uint64_t driver_calls() const { return driver_calls_; }

 private:
  struct Page {
    std::size_t size = 0;
    /// Empty for a segment.
    std::optional<PageHandle> handle;
  };

  /// For one call that takes, which it counts.
  PageProvider& mapper() {
    releases_.flush();
    ++driver_calls_;
    return *mapper_;
  }
  template <typename Held>
  void give_back(void (PageProvider::*call)(Held), Held held) noexcept {
    ++driver_calls_;
    releases_.release(*mapper_, call, held);
  }
  std::optional<Extent> reserve(std::size_t size);
  void remember(Extent reservation);
  void forget(Address reservation) noexcept;
  bool map_page(Extent where);
  std::optional<Extent> try_segment(Layout layout, std::size_t size);

  DeferredReleases& releases_;
  SegmentSource& segments_;
  /// Null if the heap is made of segments.
  PageProvider* const mapper_;
  const std::size_t granule_;
  const bool can_stitch_;
  Quota& quota_;
  Owner& owner_;

  std::map<Address, std::size_t> reservations_;
  std::map<Address, Page> pages_;
  std::atomic<std::size_t> segment_count_{0};
  std::atomic<std::uint64_t> driver_calls_{0};
};

}  // namespace streampool::engine
