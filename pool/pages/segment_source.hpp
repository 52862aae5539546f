#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "pool/pages/pool_context.hpp"
#include "pool/policy/settings.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Where a pool's segments and unpooled blocks come from: the driver's plain memory, or with
/// mapping=single one mapped page for each. One thread at a time may allocate and deallocate.
class SegmentSource {
 public:
  SegmentSource(const PoolContext& context, Mapping mapping);
  SegmentSource(const SegmentSource&) = delete;
  SegmentSource& operator=(const SegmentSource&) = delete;
  ~SegmentSource();

  /// Null unless AddressSanitizer sees such a pool's memory. It is not told of mapped pages, or of
  /// a loan, which its owner may touch in whole.
  static AsanView* asan_view(const PoolContext& context, Mapping mapping);

  /// A power of two, of which every address and size is a multiple.
  [[nodiscard]] std::size_t granule() const { return granule_; }
  /// The size that holds so many bytes at that alignment, wherever the allocation starts.
  [[nodiscard]] std::size_t padded(std::size_t size, std::size_t alignment) const {
    return round_up(size + less_or_zero(alignment, granule_), granule_);
  }

  // As MemoryProvider's.
  std::optional<Address> allocate(std::size_t size);
  void deallocate(Extent memory) noexcept;
  [[nodiscard]] bool blocks_to_deallocate() const {
    return sharing_ == nullptr && plain_.blocks_to_deallocate();
  }

 private:
  std::optional<Address> allocate_page(std::size_t size);

  DeferredReleases& releases_;
  MemoryProvider& plain_;
  /// Null unless each allocation is a page.
  SharingProvider* const sharing_;
  PageProvider* const mapper_;
  const std::size_t granule_;
  AsanView* const asan_;
  std::map<Address, PageHandle> pages_;
};

}  // namespace streampool::engine
