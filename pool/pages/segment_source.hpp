#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "pool/heap/region_map.hpp"
#include "pool/pages/pool_context.hpp"
#include "pool/pages/quota.hpp"

namespace streampool::engine {

/// Takes a pool's segments from the driver, within its quota. A segment is a plain allocation, or
/// with mapping=single one mapped page. It has no lock.
class SegmentSource {
 public:
  SegmentSource(const PoolContext& context, Mapping mapping, Quota& quota, Owner& owner);
  SegmentSource(const SegmentSource&) = delete;
  SegmentSource& operator=(const SegmentSource&) = delete;
  /// Segments that are left stay allocated: blocks in them may be in use.
  ~SegmentSource();

  /// Empty if the quota or the driver refuses.
  std::optional<Extent> allocate(std::size_t size);
  void deallocate(Extent segment) noexcept;

  // Any thread may ask these.
  /// A power of two, of which every address and size is a multiple.
  [[nodiscard]] std::size_t granule() const { return granule_; }
  /// The size that holds `layout` wherever the segment starts.
  [[nodiscard]] std::size_t padded_size(Layout layout) const {
    return round_up(layout.size + less_or_zero(layout.alignment, granule_), granule_);
  }
  [[nodiscard]] bool blocks_to_deallocate() const {
    return sharing_ == nullptr && plain_.blocks_to_deallocate();
  }
  [[nodiscard]] std::uint64_t driver_calls() const { return driver_calls_; }

 private:
  std::optional<Address> map_page(std::size_t size, PageHandle& page);

  DeferredReleases& releases_;
  MemoryProvider& plain_;
  /// Null unless each segment is a page.
  SharingProvider* const sharing_;
  PageProvider* const provider_;
  const std::size_t granule_;
  AsanView* const asan_;
  Quota& quota_;
  Owner& owner_;
  std::map<Address, PageHandle> segments_;
  std::atomic<std::uint64_t> driver_calls_{0};
};

}  // namespace streampool::engine
