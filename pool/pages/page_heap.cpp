#include "pool/pages/page_heap.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <ranges>
#include <utility>

#include "pool/base/address_map.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/policy/policy.hpp"

namespace streampool::engine {
namespace {

constinit std::atomic<std::size_t> all_addresses{0};

}  // namespace

PageHeap::PageHeap(const PoolContext& context, Mapping mapping, Quota& quota, Owner& owner)
    : releases_(context.device.releases()),
      segments_(context, mapping, quota, owner),
      provider_(context.page_provider(mapping)),
      granule_(std::max(provider_ != nullptr ? provider_->granularity() : segments_.granule(),
                        kMinPage)),
      is_on_host_(context.host_pages != nullptr),
      can_stitch_(provider_ != nullptr && !is_on_host_ && provider_->maps_twice()),
      maps_once_(provider_ != nullptr && !is_on_host_ && !can_stitch_),
      quota_(quota),
      owner_(owner) {}

PageHeap::~PageHeap() {
  for (const auto& [address, size] : reservations_) {
    RegionMap::remove(address, owner_);
    all_addresses -= size;
    if (pages_.empty()) give_back(&PageProvider::unreserve, Extent{address, size});
  }
}

std::size_t PageHeap::addresses_of_process() { return all_addresses; }

std::optional<Extent> PageHeap::reserve(std::size_t size) {
  const std::optional<Address> address = provider().reserve(size, granule_, 0);
  if (!address) return std::nullopt;
  const Extent reservation{*address, size};
  all_addresses += size;
  ScopeGuard reserving([&] { unreserve(reservation); });
  reservations_.emplace(reservation.address, size);
  RegionMap::add(reservation, owner_);
  reserving.dismiss();
  return reservation;
}

void PageHeap::unreserve(Extent reservation) noexcept {
  reservations_.erase(reservation.address);
  RegionMap::remove(reservation.address, owner_);
  all_addresses -= reservation.size;
  give_back(&PageProvider::unreserve, reservation);
}

std::optional<Extent> PageHeap::reserve_region(std::size_t least, std::size_t wanted) {
  least = round_up(least, granule_);
  for (;; wanted /= 2) {
    const std::size_t size = std::max(round_down(wanted, granule_), least);
    const std::optional<Extent> region = reserve(size);
    if (region || size == least) return region;
  }
}

// The driver's figure of its free memory is too low where it shares memory with the system's file
// cache. So it gets a try, but with one page for all, which it can refuse before any is mapped.
bool PageHeap::has_room_for(std::size_t bytes) {
  if (!quota_.prepare_to_grow(bytes)) return false;
  if (bytes <= quota_.headroom() || bytes == granule_) return true;
  const std::optional<PageHandle> trial = create_page(bytes);
  trial ? give_back(&PageProvider::destroy, *trial) : quota_.note_driver_refusal();
  return trial.has_value();
}

std::optional<Extent> PageHeap::map_pages(Extent gap, std::size_t bytes, std::size_t largest_page) {
  bytes = round_up(bytes, granule_);
  if (!has_room_for(bytes)) return std::nullopt;
  Extent mapped{gap.address, 0};
  ScopeGuard mapping([&] {
    if (mapped.size != 0) release(mapped);
  });
  while (mapped.size < bytes) {
    const std::size_t size = policy::next_page_size(
        bytes - mapped.size, std::min(largest_page, quota_.headroom() / policy::kHeadroomShare),
        granule_);
    if (map_page({mapped.end(), size})) {
      mapped.size += size;
    } else if (size == granule_) {
      return std::nullopt;
    }
  }
  if (!grant_access(mapped)) return std::nullopt;
  mapping.dismiss();
  quota_.note_growth();
  return mapped;
}

bool PageHeap::grant_access(Extent mappings) {
  const bool is_granted = provider().set_access(mappings, Access::kReadWrite);
  if (!is_granted) quota_.note_driver_refusal();
  return is_granted;
}

bool PageHeap::map_page(Extent where) {
  BlockMap::prepare(where);
  // Made first, so that nothing can throw once the mapping exists.
  std::map<Address, Page> entry{{where.address, {where.size, std::nullopt}}};
  entry.begin()->second.handle = create_at(where);
  if (!entry.begin()->second.handle) return false;
  pages_.merge(entry);
  return true;
}

std::optional<PageHandle> PageHeap::create_page(std::size_t size) {
  return is_on_host_ ? provider().create_on_host(size) : provider().create(size);
}

std::optional<PageHandle> PageHeap::create_at(Extent where) {
  if (!quota_.try_charge(where.size)) return std::nullopt;
  ScopeGuard charging([&] {
    quota_.note_driver_refusal();
    quota_.refund(where.size);
  });
  const std::optional<PageHandle> handle = create_page(where.size);
  if (!handle) return std::nullopt;
  ScopeGuard creating([&] { give_back(&PageProvider::destroy, *handle); });
  if (!provider().map(where, *handle, 0)) return std::nullopt;
  creating.dismiss();
  charging.dismiss();
  return handle;
}

std::optional<Extent> PageHeap::allocate_segment(Layout layout, std::size_t wanted) {
  const std::size_t least = round_up(layout.size, granule_);
  if (!quota_.prepare_to_grow(least)) return std::nullopt;
  const std::size_t at_any_address = round_up(segments_.padded_size(layout), granule_);
  const std::size_t roomy =
      round_down(std::min(wanted, quota_.headroom() / policy::kHeadroomShare), granule_);
  std::optional<Extent> segment;
  if (roomy > at_any_address) segment = try_segment(layout, roomy);
  // The driver's own alignment may do, and as a rule it does for a texture's.
  const bool is_likely = layout.alignment <= kTextureAlignment;
  if (!segment) segment = try_segment(layout, is_likely ? least : at_any_address);
  if (!segment && least < at_any_address)
    segment = try_segment(layout, is_likely ? at_any_address : least);
  return segment;
}

std::optional<Extent> PageHeap::try_segment(Layout layout, std::size_t size) {
  const std::optional<Extent> segment = segments_.allocate(size);
  if (!segment) return std::nullopt;
  ScopeGuard allocating([&] { segments_.deallocate(*segment); });
  if (round_up(segment->address, layout.alignment) + layout.size > segment->end())
    return std::nullopt;
  BlockMap::prepare(*segment);
  pages_.emplace(segment->address, Page{size, std::nullopt});
  allocating.dismiss();
  ++segment_count_;
  quota_.note_growth();
  return segment;
}

std::optional<Extent> PageHeap::allocate_unpooled(Layout layout) {
  const std::size_t size = segments_.padded_size(layout);
  if (!quota_.prepare_to_grow(size)) return std::nullopt;
  const std::optional<Extent> segment = segments_.allocate(size);
  if (segment) quota_.note_growth();
  return segment;
}

bool PageHeap::release(Extent pages) noexcept {
  if (is_segment(pages.address)) {
    pages_.erase(pages.address);
    segments_.deallocate(pages);
    --segment_count_;
    return true;
  }
  vacate(pages);
  pages_.erase(pages_.find(pages.address), pages_.lower_bound(pages.end()));
  vacant_bytes_ -= pages.size;
  return false;
}

// Some of the pages may be vacant already.
void PageHeap::vacate(Extent run) noexcept {
  const auto is_vacant = [](const auto& entry) { return entry.second.is_vacant; };
  const auto end = pages_.lower_bound(run.end());
  for (auto next = pages_.find(run.address);
       (next = std::find_if_not(next, end, is_vacant)) != end;) {
    const auto vacant = std::find_if(next, end, is_vacant);
    give_back(&PageProvider::unmap,
              Extent{next->first, (vacant != end ? vacant->first : run.end()) - next->first});
    for (; next != vacant; ++next) {
      Page& page = next->second;
      give_back(&PageProvider::destroy, *page.handle);
      Quota* const foreign = std::exchange(page.foreign_quota, nullptr);
      (foreign != nullptr ? *foreign : quota_).refund(page.size);
      if (foreign != nullptr) foreign_bytes_ -= page.size;
      page.is_vacant = true;
      vacant_bytes_ += page.size;
    }
  }
}

bool PageHeap::has_room_to_refill() {
  // Others have had the device meanwhile.
  quota_.refresh();
  return vacant_bytes_ == 0 || has_room_for(vacant_bytes_);
}

bool PageHeap::refill(Extent run) {
  ScopeGuard mapping([&] { vacate(run); });
  const auto end = pages_.lower_bound(run.end());
  for (auto& [address, page] : std::ranges::subrange(pages_.find(run.address), end)) {
    const std::optional<PageHandle> handle = create_at({address, page.size});
    if (!handle) return false;
    page = {page.size, handle};
    vacant_bytes_ -= page.size;
  }
  if (!grant_access(run)) return false;
  mapping.dismiss();
  quota_.note_growth();
  return true;
}

std::optional<PageHeap::LoosePage> PageHeap::create_loose(std::size_t size) {
  if (!quota_.try_charge(size)) return std::nullopt;
  ScopeGuard charging([&] { quota_.refund(size); });
  const std::optional<PageHandle> handle = create_page(size);
  if (!handle) {
    quota_.note_driver_refusal();
    return std::nullopt;
  }
  charging.dismiss();
  quota_.note_growth();
  return LoosePage{*handle, size, &quota_};
}

void PageHeap::destroy_loose(LoosePage page) noexcept {
  give_back(&PageProvider::destroy, page.handle);
  page.quota->refund(page.size);
}

bool PageHeap::map_with_access(Extent where, PageHandle page) {
  if (!provider().map(where, page, 0)) return false;
  ScopeGuard mapping([&] { give_back(&PageProvider::unmap, where); });
  if (!provider().set_access(where, Access::kReadWrite)) return false;
  mapping.dismiss();
  return true;
}

std::optional<Extent> PageHeap::map_loose(LoosePage page) {
  const std::optional<Extent> where = reserve(page.size);
  if (!where) return std::nullopt;
  ScopeGuard reserving([&, reservation = *where] { unreserve(reservation); });
  if (!map_with_access(*where, page.handle)) return std::nullopt;
  reserving.dismiss();
  return where;
}

void PageHeap::unmap_loose(Extent mapped) noexcept {
  give_back(&PageProvider::unmap, mapped);
  unreserve(mapped);
}

bool PageHeap::refill_with(Extent vacant, LoosePage page) {
  if (!map_with_access(vacant, page.handle)) return false;
  const bool is_foreign = page.quota != &quota_;
  pages_.at(vacant.address) = {
      .size = page.size, .handle = page.handle, .foreign_quota = is_foreign ? page.quota : nullptr};
  vacant_bytes_ -= page.size;
  if (is_foreign) foreign_bytes_ += page.size;
  return true;
}

bool PageHeap::has_reserved(Address address) const {
  return find_containing(reservations_, address, std::identity()) != reservations_.end();
}

std::vector<Extent> PageHeap::runs(std::size_t bytes, bool are_vacant) const {
  std::vector<Extent> found;
  for (const auto& [address, page] : pages_) {
    if (page.is_vacant != are_vacant) continue;
    const bool starts_run = found.empty() || found.back().end() != address ||
                            found.back().size >= bytes || reservations_.contains(address);
    if (starts_run) found.push_back({address, 0});
    found.back().size += page.size;
  }
  return found;
}

std::optional<Extent> PageHeap::reserve_window(const std::vector<Extent>& pieces,
                                               std::size_t wanted) {
  std::size_t size = pieces.front().address - page_at(pieces.front().address).address;
  for (const Extent piece : pieces) size += piece.size;
  return reserve_region(size, wanted);
}

std::optional<Extent> PageHeap::map_again(const std::vector<Extent>& pieces, Address where) {
  Extent mapped{where, 0};
  ScopeGuard mapping([&] { unmap_window(mapped, {}); });
  for (const Extent piece : pieces) {
    const auto end = pages_.lower_bound(piece.end());
    for (auto page = at_or_before(pages_, piece.address); page != end; ++page) {
      const std::size_t size = page->second.size;
      Aliases entry{{mapped.end(), {{page->first, size}}}};
      if (!provider().map({mapped.end(), size}, page->second.handle.value(), 0))
        return std::nullopt;
      aliases_.merge(entry);
      mapped.size += size;
    }
  }
  if (!provider().set_access(mapped, Access::kReadWrite)) return std::nullopt;
  mapping.dismiss();
  return mapped;
}

void PageHeap::unmap_window(Extent mapped, Extent reservation) noexcept {
  vacate_window(mapped);
  aliases_.erase(aliases_.lower_bound(mapped.address), aliases_.lower_bound(mapped.end()));
  if (reservation.size != 0) unreserve(reservation);
}

// `mapped` may have gaps, where parts of a window that was split have gone.
void PageHeap::vacate_window(Extent mapped) noexcept {
  Extent run;
  const auto unmap_run = [&] {
    if (run.size != 0) give_back(&PageProvider::unmap, run);
  };
  for (auto& [address, alias] : std::ranges::subrange(aliases_.lower_bound(mapped.address),
                                                      aliases_.lower_bound(mapped.end()))) {
    if (std::exchange(alias.is_vacant, true)) continue;
    if (address != run.end()) {
      unmap_run();
      run = {address, 0};
    }
    run.size += alias.page.size;
  }
  unmap_run();
}

void PageHeap::vacate_windows() noexcept {
  for (const auto& [address, size] : reservations_) vacate_window({address, size});
}

bool PageHeap::refill_windows() {
  ScopeGuard mapping([&] { vacate_windows(); });
  Extent run;
  const auto open_run = [&] { return run.size == 0 || grant_access(run); };
  for (auto& [address, alias] : aliases_) {
    if (!alias.is_vacant) continue;
    if (address != run.end() || reservations_.contains(address)) {
      if (!open_run()) return false;
      run = {address, 0};
    }
    const PageHandle page = pages_.at(alias.page.address).handle.value();
    if (!provider().map({address, alias.page.size}, page, 0)) return false;
    alias.is_vacant = false;
    run.size += alias.page.size;
  }
  if (!open_run()) return false;
  mapping.dismiss();
  return true;
}

Extent PageHeap::page_at(Address address) const {
  const auto& [start, page] = *at_or_before(pages_, address);
  return {start, page.size};
}

std::vector<Extent> PageHeap::pages() const {
  std::vector<Extent> extents;
  extents.reserve(pages_.size());
  for (const auto& [address, page] : pages_) extents.push_back({address, page.size});
  return extents;
}

std::size_t PageHeap::count_pages(Extent extent) const {
  return static_cast<std::size_t>(
      std::distance(at_or_before(pages_, extent.address), pages_.lower_bound(extent.end())));
}

Extent PageHeap::whole_pages(Extent extent) const {
  // External memory is in no page.
  if (pages_.empty()) return {};
  const Extent first = page_at(extent.address);
  const Extent last = page_at(extent.end() - 1);
  const Address start = first.address == extent.address ? first.address : first.end();
  const Address end = last.end() == extent.end() ? last.end() : last.address;
  return {start, less_or_zero(end, start)};
}

std::size_t PageHeap::count_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [address, page] : pages_) bytes += page.size;
  return bytes;
}

}  // namespace streampool::engine
