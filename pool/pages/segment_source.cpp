#include "pool/pages/segment_source.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::engine {

SegmentSource::SegmentSource(const PoolContext& context, Mapping mapping, Quota& quota,
                             Owner& owner)
    : releases_(context.device.releases()),
      plain_(context.memory()),
      sharing_(context.sharing_provider(mapping)),
      provider_(context.device.pages()),
      granule_(sharing_ != nullptr ? std::max(sharing_->registrable_granularity(), kMinPage)
                                   : kMinAlignment),
      asan_(context.asan_view(mapping)),
      quota_(quota),
      owner_(owner) {}

SegmentSource::~SegmentSource() {
  for (const auto& [address, page] : segments_) {
    RegionMap::remove(address, owner_);
    if (asan_ != nullptr) asan_->remove_segment(address);
  }
}

std::optional<Extent> SegmentSource::allocate(std::size_t size) {
  // Made first, so that noting the segment cannot fail.
  auto entry = decltype(segments_){{0, {}}}.extract(0);
  if (!quota_.try_charge(size)) return std::nullopt;
  ScopeGuard charging([&] { quota_.refund(size); });
  ++driver_calls_;
  releases_.flush();
  const std::optional<Address> address =
      sharing_ == nullptr ? plain_.allocate(size) : map_page(size, entry.mapped());
  if (!address) {
    quota_.note_driver_refusal();
    return std::nullopt;
  }
  const Extent segment{*address, size};
  entry.key() = segment.address;
  segments_.insert(std::move(entry));
  charging.dismiss();
  ScopeGuard allocating([&] { deallocate(segment); });
  RegionMap::add(segment, owner_);
  if (asan_ != nullptr) asan_->add_segment(segment);
  allocating.dismiss();
  return segment;
}

std::optional<Address> SegmentSource::map_page(std::size_t size, PageHandle& page) {
  const std::optional<PageHandle> created = sharing_->create_registrable(size);
  if (!created) return std::nullopt;
  page = *created;
  ScopeGuard creating([&] { releases_.release(*provider_, &PageProvider::destroy, page); });
  const std::optional<Address> address = provider_->reserve(size, granule_, 0);
  if (!address) return std::nullopt;
  const Extent segment{*address, size};
  ScopeGuard reserving([&] { releases_.release(*provider_, &PageProvider::unreserve, segment); });
  if (!provider_->map(segment, page, 0)) return std::nullopt;
  ScopeGuard mapping([&] { releases_.release(*provider_, &PageProvider::unmap, segment); });
  if (!provider_->set_access(segment, Access::kReadWrite)) return std::nullopt;
  mapping.dismiss();
  reserving.dismiss();
  creating.dismiss();
  return address;
}

void SegmentSource::deallocate(Extent segment) noexcept {
  const PageHandle page = segments_.extract(segment.address).mapped();
  if (asan_ != nullptr) asan_->remove_segment(segment.address);
  ++driver_calls_;
  if (sharing_ == nullptr) {
    releases_.release(plain_, &MemoryProvider::deallocate, segment);
  } else {
    releases_.release(*provider_, &PageProvider::unmap, segment);
    releases_.release(*provider_, &PageProvider::destroy, page);
    releases_.release(*provider_, &PageProvider::unreserve, segment);
  }
  RegionMap::remove(segment.address, owner_);
  quota_.refund(segment.size);
}

}  // namespace streampool::engine
