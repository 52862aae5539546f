#include "pool/backing.hpp"

#include <algorithm>
#include <bit>
#include <iterator>

#include "pool/block_map.hpp"
#include "pool/failure.hpp"

namespace streampool::engine {
namespace {

constexpr std::size_t kMinPage = 2 * kMiB;
constexpr std::size_t kMaxPage = 32 * kMiB;
/// Mapping costs by the page, whatever its size, while part of a page cannot be given back.
constexpr std::size_t kPagesPerHeap = 256;
/// Asking for the free memory costs about as much as mapping a page.
constexpr std::size_t kGrowthBetweenAsking = 512 * kMiB;

PageProvider* choose_mapper(Backend& backend, Mapping mapping) {
  if (mapping == Mapping::kOn && backend.pages() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported, "mapping=on, but the device cannot map memory");
  }
  const bool maps = mapping == Mapping::kAuto ? backend.prefers_mapping() : mapping == Mapping::kOn;
  return maps ? backend.pages() : nullptr;
}

}  // namespace

Backing::Backing(Backend& backend, const Settings& settings)
    : memory_(backend.memory()),
      mapper_(choose_mapper(backend, settings.mapping)),
      granule_(mapper_ != nullptr ? std::max(mapper_->granularity(), kMinPage) : kMinPage),
      limit_(settings.limit),
      device_bytes_(memory_.info().total_bytes) {
  ask_driver_for_headroom();
}

Backing::~Backing() {
  for (const auto& [address, size] : regions_) {
    if (whole_pages({address, size}).size != 0) continue;
    try {
      mapper_->unreserve({address, size});
    } catch (const Failure&) {
      return;  // The driver has gone, and the addresses with it.
    }
  }
}

std::size_t Backing::headroom() const { return std::min(headroom_under_limit(), driver_free_); }

std::size_t Backing::capacity() const { return std::min(limit_, device_bytes_); }

void Backing::ask_driver_for_headroom() {
  driver_free_ = memory_.info().free_bytes;
  grown_since_asking_ = 0;
}

bool Backing::prepare_to_grow(std::size_t bytes) {
  if (round_up(bytes, granule_) > headroom_under_limit()) return false;
  if (grown_since_asking_ >= kGrowthBetweenAsking || bytes > driver_free_) {
    ask_driver_for_headroom();
  }
  return true;
}

std::size_t Backing::next_page_size(std::size_t heap_size) const {
  const std::size_t wanted = std::min({heap_size / kPagesPerHeap, headroom() / 4, kMaxPage});
  return std::max(std::bit_floor(wanted), granule_);
}

std::optional<Extent> Backing::reserve_region(Shape shape) {
  if (mapper_ == nullptr) return std::nullopt;
  // Twice the device leaves room at the top whatever gaps a trim has left below.
  const std::size_t least = round_up(shape.size, granule_);
  for (std::size_t size = round_up(2 * device_bytes_, granule_);;
       size = round_down(size / 2, granule_)) {
    size = std::max(size, least);
    ++driver_calls_;
    if (const std::optional<Address> address = mapper_->reserve(size, granule_, 0)) {
      regions_.emplace(*address, size);
      return Extent{*address, size};
    }
    if (size == least) return std::nullopt;
  }
}

std::optional<Extent> Backing::map_pages(Extent gap, std::size_t bytes) {
  if (!prepare_to_grow(bytes)) return std::nullopt;
  const std::size_t heap_size = reserved() + bytes;
  Extent mapped{gap.address, 0};
  try {
    while (mapped.size < bytes) {
      const std::size_t size = std::min(next_page_size(heap_size), gap.size - mapped.size);
      if (map_page({mapped.end(), size})) {
        mapped.size += size;
      } else if (size > granule_) {
        driver_free_ = size;  // So that the next page is smaller.
      } else {
        break;
      }
    }
    if (mapped.size >= bytes) {
      ++driver_calls_;
      if (mapper_->set_access(mapped, Access::kReadWrite)) {
        peak_reserved_ = std::max(peak_reserved(), reserved());
        return mapped;
      }
    }
  } catch (...) {
    if (mapped.size != 0) release(mapped);
    throw;
  }
  if (mapped.size != 0) release(mapped);
  return std::nullopt;
}

bool Backing::map_page(Extent where) {
  BlockMap::prepare(where);
  ++driver_calls_;
  const std::optional<PageHandle> handle = mapper_->create(where.size);
  if (!handle) return false;
  bool mapped = false;
  try {
    ++driver_calls_;
    mapped = mapper_->map(where, *handle, 0);
    if (mapped) add_page(where.address, {where.size, handle});
  } catch (...) {
    if (mapped) mapper_->unmap(where);
    mapper_->destroy(*handle);
    throw;
  }
  if (!mapped) mapper_->destroy(*handle);
  return mapped;
}

std::optional<Extent> Backing::allocate_slab(Shape shape) {
  const std::size_t least = round_up(shape.size, kMinPage);
  if (!prepare_to_grow(least)) return std::nullopt;
  // Slabs never merge, so they are made larger than pages: several blocks then share one.
  const std::size_t roomy = round_down(std::min(reserved() / 16, headroom() / 4), kMinPage);
  const std::size_t aligned = round_up(shape.size + shape.alignment - kMinAlignment, kMinPage);
  for (const std::size_t size : {std::max(aligned, roomy), aligned, least}) {
    if (size > headroom_under_limit()) continue;
    ++driver_calls_;
    const std::optional<Address> address = memory_.allocate(size);
    if (!address) continue;
    const Extent slab{*address, size};
    if (round_up(slab.address, shape.alignment) + shape.size > slab.end()) {
      memory_.deallocate(slab);
      break;
    }
    BlockMap::prepare(slab);
    regions_.emplace(slab.address, slab.size);
    add_page(slab.address, {slab.size, std::nullopt});
    peak_reserved_ = std::max(peak_reserved(), reserved());
    return slab;
  }
  return std::nullopt;
}

void Backing::add_page(Address address, Page page) {
  pages_.emplace(address, page);
  reserved_ += page.size;
  driver_free_ -= std::min(driver_free_, page.size);
  grown_since_asking_ += page.size;
}

Extent Backing::whole_pages(Extent extent) const {
  const auto first = pages_.lower_bound(extent.address);
  if (first == pages_.end() || first->first + first->second.size > extent.end()) return {};
  const auto last = std::prev(pages_.lower_bound(extent.end()));
  const Address last_end = last->first + last->second.size;
  return {first->first, (last_end <= extent.end() ? last_end : last->first) - first->first};
}

bool Backing::release(Extent pages) {
  auto page = pages_.find(pages.address);
  const bool is_slab = !page->second.handle;
  ++driver_calls_;
  if (is_slab) {
    memory_.deallocate(pages);
    regions_.erase(pages.address);
  } else {
    mapper_->unmap(pages);
  }
  while (page != pages_.end() && page->first < pages.end()) {
    const auto [size, handle] = page->second;
    page = pages_.erase(page);
    reserved_ -= size;
    driver_free_ += size;
    if (handle) {
      ++driver_calls_;
      mapper_->destroy(*handle);
    }
  }
  return is_slab;
}

std::optional<Extent> Backing::region_of(Address address) const {
  const auto above = regions_.upper_bound(address);
  if (above == regions_.begin()) return std::nullopt;
  const Extent region{std::prev(above)->first, std::prev(above)->second};
  return address < region.end() ? std::optional(region) : std::nullopt;
}

}  // namespace streampool::engine
