#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "pool/pages/segment_source.hpp"

namespace streampool::engine {

/// The addresses behind a pool's heaps, and the pages mapped there. A segment in a heap counts as a
/// region with one page. It has no lock. A call that fails changes nothing, and none fails to give
/// back.
///
/// While a pool is paused its pages are vacant: they keep their places, and their places in
/// windows, but have no memory and count in no quota.
class PageHeap {
 public:
  PageHeap(const PoolContext& context, Mapping mapping, Quota& quota, Owner& owner);
  PageHeap(const PageHeap&) = delete;
  PageHeap& operator=(const PageHeap&) = delete;
  /// Pages that are still mapped stay so: blocks in them may be in use.
  ~PageHeap();

  /// Addresses to map pages into: `wanted` bytes, or as many as the driver gives, down to `least`.
  std::optional<Extent> reserve_region(std::size_t least, std::size_t wanted);
  /// Maps `bytes`, rounded up, at the start of `gap`, in pages of at most `largest_page`.
  std::optional<Extent> map_pages(Extent gap, std::size_t bytes, std::size_t largest_page);
  /// With room for `layout`, and of `wanted` bytes if there is memory to spare.
  std::optional<Extent> allocate_segment(Layout layout, std::size_t wanted);
  /// A segment for one block, which is in no heap.
  std::optional<Extent> allocate_unpooled(Layout layout);
  /// Gives back whole, adjacent pages that no queue uses and no window maps. True if their region
  /// went with them.
  bool release(Extent pages) noexcept;
  void release_all() noexcept {
    while (!pages_.empty()) release(page_at(pages_.begin()->first));
  }

  /// Addresses for a window that starts with `pieces`, and `wanted` in all if they can be had.
  std::optional<Extent> reserve_window(const std::vector<Extent>& pieces, std::size_t wanted);
  /// Maps the pages under `pieces` again, side by side, from `where` on. Gives all that it mapped.
  std::optional<Extent> map_again(const std::vector<Extent>& pieces, Address where);
  /// Either may be empty.
  void unmap_window(Extent mapped, Extent reservation) noexcept;

  /// Adjacent pages of one region, by address. Each run ends once it has `bytes`.
  [[nodiscard]] std::vector<Extent> backed_runs(std::size_t bytes) const {
    return runs(bytes, /*are_vacant=*/false);
  }
  [[nodiscard]] std::vector<Extent> vacant_runs(std::size_t bytes) const {
    return runs(bytes, /*are_vacant=*/true);
  }
  /// Unmaps every window, through which no work may be pending. It comes before any `vacate`.
  void vacate_windows() noexcept;
  /// Gives back the memory of a run that no queue uses.
  void vacate(Extent run) noexcept;
  /// False if the vacant pages are sure not to get their memory.
  bool has_room_to_refill();
  /// Gives a vacant run new memory. False if that is refused.
  bool refill(Extent run);
  /// For when no page is vacant. False if the driver has no memory for its tables.
  bool refill_windows();

  /// A page that has no place yet. It counts against `quota`, also in another heap.
  struct LoosePage {
    PageHandle handle{};
    std::size_t size = 0;
    Quota* quota = nullptr;
  };
  std::optional<LoosePage> create_loose(std::size_t size);
  void destroy_loose(LoosePage page) noexcept;
  /// At addresses of its own. Empty when refused.
  std::optional<Extent> map_loose(LoosePage page);
  void unmap_loose(Extent mapped) noexcept;
  /// In the place of a vacant page of its size. False, with nothing changed, when that is refused.
  bool refill_with(Extent vacant, LoosePage page);

  [[nodiscard]] bool has_reserved(Address address) const;
  /// Whether the page that starts there counts against another heap's quota.
  [[nodiscard]] bool is_foreign(Address address) const {
    return pages_.at(address).foreign_quota != nullptr;
  }

  /// The span of the pages that lie wholly in `extent`, which has at least a byte. Even an empty
  /// span starts at the first edge of a page from `extent.address` on.
  [[nodiscard]] Extent whole_pages(Extent extent) const;
  /// The page that holds `address`.
  [[nodiscard]] Extent page_at(Address address) const;
  /// By address.
  [[nodiscard]] std::vector<Extent> pages() const;
  /// How many pages `extent` touches.
  [[nodiscard]] std::size_t count_pages(Extent extent) const;
  [[nodiscard]] bool is_segment(Address page) const { return !pages_.at(page).handle; }
  /// Of the pages, and the segments that are in heaps.
  [[nodiscard]] std::size_t count_bytes() const;
  SegmentSource& segments() { return segments_; }

  // Any thread may ask these.
  [[nodiscard]] const Quota& quota() const { return quota_; }
  [[nodiscard]] bool can_map() const { return provider_ != nullptr; }
  [[nodiscard]] bool can_stitch() const { return can_stitch_; }
  /// Whether idle pages can serve a block elsewhere only by leaving their addresses.
  [[nodiscard]] bool maps_once() const { return maps_once_; }
  [[nodiscard]] std::size_t granule() const { return granule_; }
  /// Whether giving back a segment waits for the device.
  [[nodiscard]] bool blocks_to_release() const { return segments_.blocks_to_deallocate(); }
  /// The addresses that all pools have reserved.
  static std::size_t addresses_of_process();
  [[nodiscard]] bool has_segments() const { return segment_count_ != 0; }
  [[nodiscard]] std::size_t vacant_bytes() const { return vacant_bytes_; }
  [[nodiscard]] std::size_t foreign_bytes() const { return foreign_bytes_; }
  [[nodiscard]] std::uint64_t driver_calls() const {
    return driver_calls_ + segments_.driver_calls();
  }

 private:
  struct Page {
    std::size_t size = 0;
    /// Empty for a segment.
    std::optional<PageHandle> handle;
    /// Then the handle is stale.
    bool is_vacant = false;
    Quota* foreign_quota = nullptr;
  };
  /// A page's mapping in a window.
  struct Alias {
    Extent page;
    bool is_vacant = false;
  };
  using Aliases = std::map<Address, Alias>;

  /// For one call that takes, which it counts.
  PageProvider& provider() {
    releases_.flush();
    ++driver_calls_;
    return *provider_;
  }
  template <typename Held>
  void give_back(void (PageProvider::*call)(Held), Held held) noexcept {
    ++driver_calls_;
    releases_.release(*provider_, call, held);
  }
  std::optional<Extent> reserve(std::size_t size);
  void unreserve(Extent reservation) noexcept;
  bool has_room_for(std::size_t bytes);
  bool map_page(Extent where);
  std::optional<PageHandle> create_page(std::size_t size);
  std::optional<PageHandle> create_at(Extent where);
  bool map_with_access(Extent where, PageHandle page);
  bool grant_access(Extent mappings);
  [[nodiscard]] std::vector<Extent> runs(std::size_t bytes, bool are_vacant) const;
  void vacate_window(Extent mapped) noexcept;
  std::optional<Extent> try_segment(Layout layout, std::size_t size);

  DeferredReleases& releases_;
  SegmentSource segments_;
  /// Null if the heap is made of segments.
  PageProvider* const provider_;
  const std::size_t granule_;
  /// Such pages take too long to make for moves to pay, and a window would tie each to several
  /// addresses.
  const bool is_on_host_;
  const bool can_stitch_;
  const bool maps_once_;
  Quota& quota_;
  Owner& owner_;

  std::map<Address, std::size_t> reservations_;
  std::map<Address, Page> pages_;
  Aliases aliases_;
  std::atomic<std::size_t> vacant_bytes_{0};
  std::atomic<std::size_t> foreign_bytes_{0};
  std::atomic<std::size_t> segment_count_{0};
  std::atomic<std::uint64_t> driver_calls_{0};
};

}  // namespace streampool::engine
