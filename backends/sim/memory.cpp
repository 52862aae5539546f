#include "backends/sim/memory.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "backends/sim/require.hpp"

namespace streampool::sim {

using engine::Access;
using engine::Address;
using engine::Extent;
using engine::PageHandle;

Memory::~Memory() { space_.forget(*this); }

std::optional<Address> Memory::allocate(std::size_t size) {
  const std::optional<PageHandle> page = create(size);
  if (!page) return std::nullopt;
  const std::optional<Address> start = space_.reserve(*this, size, kGranule, 0);
  if (start) {
    map({*start, size}, *page, 0);
    set_access({*start, size}, Access::kReadWrite);
  } else {
    destroy(*page);
  }
  return start;
}

void Memory::deallocate(Extent memory) {
  const PageHandle page = space_.page_at(memory.address);
  unmap(memory);
  destroy(page);
  unreserve(memory);
}

engine::MemoryInfo Memory::info() {
  const std::lock_guard lock(mutex_);
  return {hardware_.memory_bytes - used_bytes_, hardware_.memory_bytes};
}

std::optional<Address> Memory::reserve(std::size_t size, std::size_t alignment, Address hint) {
  require(size != 0 && size % kGranule == 0, "a reservation is a multiple of the granularity");
  if (size > hardware_.largest_reservation) return std::nullopt;
  return space_.reserve(*this, size, std::max(alignment, kGranule), hint);
}

void Memory::unreserve(Extent reservation) { space_.unreserve(reservation); }

std::optional<PageHandle> Memory::create(std::size_t size) {
  // A page's handle is its physical position, on one scale for all devices.
  static constinit std::atomic<std::uint64_t> next_position = kGranule;
  require(size != 0 && size % kGranule == 0, "a page is a multiple of the granularity");
  const std::lock_guard lock(mutex_);
  if (size > hardware_.memory_bytes - used_bytes_) return std::nullopt;
  const PageHandle page{next_position.fetch_add(size)};
  page_sizes_.emplace(page, size);
  used_bytes_ += size;
  return page;
}

void Memory::destroy(PageHandle page) {
  const std::lock_guard lock(mutex_);
  const auto found = page_sizes_.find(page);
  require(found != page_sizes_.end(), "no such page");
  require(!space_.is_mapped(page), "a page is destroyed only after its mappings");
  used_bytes_ -= found->second;
  page_sizes_.erase(found);
}

bool Memory::map(Extent where, PageHandle page, std::size_t offset) {
  const std::lock_guard lock(mutex_);
  const auto found = page_sizes_.find(page);
  require(found != page_sizes_.end(), "no such page");
  require(offset == 0 && where.size == found->second, "only a whole page can be mapped");
  require(where.address % kGranule == 0, "a mapping lies on the granularity");
  space_.map(*this, where, page);
  return true;
}

void Memory::unmap(Extent mappings) {
  if (on_unmap_) on_unmap_(mappings);
  space_.unmap(mappings);
}

bool Memory::set_access(Extent mappings, Access access) {
  space_.set_access(*this, mappings, access);
  return true;
}

Access Memory::access(Address address) { return space_.access(*this, address); }

std::vector<Extent> Memory::physical(Extent addresses) { return space_.physical(*this, addresses); }

std::size_t Memory::address_bytes() { return space_.reserved_bytes(*this); }

}  // namespace streampool::sim
