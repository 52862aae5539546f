#include "pool/slab_source.hpp"

#include <algorithm>

#include "pool/backing.hpp"
#include "pool/debug/asan_view.hpp"
#include "pool/failure.hpp"
#include "pool/sharing.hpp"
#include "pool/undo.hpp"

namespace streampool::engine {
namespace {

SharingProvider* choose_sharing(const Surroundings& surroundings, Mapping mapping) {
  if (mapping != Mapping::kSingle || surroundings.kind != MemoryKind::kDevice ||
      surroundings.loan) {
    return nullptr;
  }
  Backend& backend = surroundings.device.backend();
  if (backend.sharing() == nullptr || backend.pages() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported,
                  "mapping=single, but the device cannot share mapped memory");
  }
  return backend.sharing();
}

}  // namespace

SlabSource::SlabSource(const Surroundings& surroundings, Mapping mapping)
    : arrears_(surroundings.device.arrears()),
      plain_(surroundings.memory()),
      sharing_(choose_sharing(surroundings, mapping)),
      mapper_(surroundings.device.pages()),
      granule_(sharing_ != nullptr ? std::max(sharing_->registrable_granularity(), kMinPage)
                                   : kMinAlignment),
      asan_(asan_view(surroundings, mapping)) {}

SlabSource::~SlabSource() {
  if (asan_ != nullptr) asan_->remove_slabs_of(this);
}

AsanView* SlabSource::asan_view(const Surroundings& surroundings, Mapping mapping) {
  AsanView* const view = surroundings.device.asan_view(surroundings.kind);
  if (view == nullptr || surroundings.loan) return nullptr;
  return Backing::choose_mapper(surroundings, mapping) == nullptr ? view : nullptr;
}

std::optional<Address> SlabSource::allocate(std::size_t size) {
  arrears_.settle();
  const std::optional<Address> address =
      sharing_ == nullptr ? plain_.allocate(size) : allocate_page(size);
  if (!address || asan_ == nullptr) return address;
  Undo allocating([&] { deallocate({*address, size}); });
  asan_->add_slab({*address, size}, this);
  allocating.keep();
  return address;
}

std::optional<Address> SlabSource::allocate_page(std::size_t size) {
  const std::optional<PageHandle> page = sharing_->create_registrable(size);
  if (!page) return std::nullopt;
  Undo creating([&] { arrears_.pay(*mapper_, &PageProvider::destroy, *page); });
  const std::optional<Address> address = mapper_->reserve(size, granule_, 0);
  if (!address) return std::nullopt;
  const Extent slab{*address, size};
  Undo reserving([&] { arrears_.pay(*mapper_, &PageProvider::unreserve, slab); });
  if (!mapper_->map(slab, *page, 0)) return std::nullopt;
  Undo mapping([&] { arrears_.pay(*mapper_, &PageProvider::unmap, slab); });
  if (!mapper_->set_access(slab, Access::kReadWrite)) return std::nullopt;
  pages_.emplace(slab.address, *page);
  mapping.keep();
  reserving.keep();
  creating.keep();
  return address;
}

void SlabSource::deallocate(Extent memory) noexcept {
  if (asan_ != nullptr) asan_->remove_slab(memory.address);
  if (sharing_ == nullptr) return arrears_.pay(plain_, &MemoryProvider::deallocate, memory);
  arrears_.pay(*mapper_, &PageProvider::unmap, memory);
  arrears_.pay(*mapper_, &PageProvider::destroy, pages_.extract(memory.address).mapped());
  arrears_.pay(*mapper_, &PageProvider::unreserve, memory);
}

}  // namespace streampool::engine
