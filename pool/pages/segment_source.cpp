#include "pool/pages/segment_source.hpp"

#include <algorithm>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/pages/page_heap.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::engine {
namespace {

SharingProvider* choose_sharing(const PoolContext& context, Mapping mapping) {
  if (mapping != Mapping::kSingle || context.kind != MemoryKind::kDevice || context.loan) {
    return nullptr;
  }
  Backend& backend = context.device.backend();
  if (backend.sharing() == nullptr || backend.pages() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported,
                  "mapping=single, but the device cannot share mapped memory");
  }
  return backend.sharing();
}

}  // namespace

SegmentSource::SegmentSource(const PoolContext& context, Mapping mapping)
    : releases_(context.device.releases()),
      plain_(context.memory()),
      sharing_(choose_sharing(context, mapping)),
      mapper_(context.device.pages()),
      granule_(sharing_ != nullptr ? std::max(sharing_->registrable_granularity(), kMinPage)
                                   : kMinAlignment),
      asan_(asan_view(context, mapping)) {}

SegmentSource::~SegmentSource() {
  if (asan_ != nullptr) asan_->remove_segments_of(this);
}

AsanView* SegmentSource::asan_view(const PoolContext& context, Mapping mapping) {
  AsanView* const view = context.device.asan_view(context.kind);
  if (view == nullptr || context.loan) return nullptr;
  return PageHeap::choose_mapper(context, mapping) == nullptr ? view : nullptr;
}

std::optional<Address> SegmentSource::allocate(std::size_t size) {
  releases_.flush();
  const std::optional<Address> address =
      sharing_ == nullptr ? plain_.allocate(size) : allocate_page(size);
  if (!address || asan_ == nullptr) return address;
  ScopeGuard allocating([&] { deallocate({*address, size}); });
  asan_->add_segment({*address, size}, this);
  allocating.dismiss();
  return address;
}

std::optional<Address> SegmentSource::allocate_page(std::size_t size) {
  const std::optional<PageHandle> page = sharing_->create_registrable(size);
  if (!page) return std::nullopt;
  ScopeGuard creating([&] { releases_.release(*mapper_, &PageProvider::destroy, *page); });
  const std::optional<Address> address = mapper_->reserve(size, granule_, 0);
  if (!address) return std::nullopt;
  const Extent segment{*address, size};
  ScopeGuard reserving([&] { releases_.release(*mapper_, &PageProvider::unreserve, segment); });
  if (!mapper_->map(segment, *page, 0)) return std::nullopt;
  ScopeGuard mapping([&] { releases_.release(*mapper_, &PageProvider::unmap, segment); });
  if (!mapper_->set_access(segment, Access::kReadWrite)) return std::nullopt;
  pages_.emplace(segment.address, *page);
  mapping.dismiss();
  reserving.dismiss();
  creating.dismiss();
  return address;
}

void SegmentSource::deallocate(Extent memory) noexcept {
  if (asan_ != nullptr) asan_->remove_segment(memory.address);
  if (sharing_ == nullptr) return releases_.release(plain_, &MemoryProvider::deallocate, memory);
  releases_.release(*mapper_, &PageProvider::unmap, memory);
  releases_.release(*mapper_, &PageProvider::destroy, pages_.extract(memory.address).mapped());
  releases_.release(*mapper_, &PageProvider::unreserve, memory);
}

}  // namespace streampool::engine
