#include "backends/sim/memory.hpp"

#include <algorithm>
#include <iterator>

#include "backends/sim/address_space.hpp"
#include "backends/sim/require.hpp"

namespace streampool::sim {

using engine::Access;
using engine::Address;
using engine::Extent;
using engine::PageHandle;

Memory::~Memory() {
  for (const auto& [start, size] : reservations_) give_addresses(start);
}

std::optional<Address> Memory::allocate(std::size_t size) {
  const std::lock_guard lock(mutex_);
  const std::optional<PageHandle> page = create(size);
  if (!page) return std::nullopt;
  const std::optional<Address> start = add_reservation(size, kGranule, 0);
  if (start) {
    map({*start, size}, *page, 0);
    set_access({*start, size}, Access::kReadWrite);
  } else {
    destroy(*page);
  }
  return start;
}

void Memory::deallocate(Extent memory) {
  const std::lock_guard lock(mutex_);
  const PageHandle page = whole_mappings(memory).front().second.page;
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
  return add_reservation(size, std::max(alignment, kGranule), hint);
}

std::optional<Address> Memory::add_reservation(std::size_t size, std::size_t alignment,
                                               Address hint) {
  const std::lock_guard lock(mutex_);
  const std::optional<Address> start = take_addresses(size, alignment, hint);
  if (start) reservations_.emplace(*start, size);
  return start;
}

void Memory::unreserve(Extent reservation) {
  const std::lock_guard lock(mutex_);
  const auto found = reservations_.find(reservation.address);
  require(found != reservations_.end() && found->second == reservation.size,
          "only a whole reservation can be freed");
  require(mappings_.lower_bound(reservation.address) == mappings_.lower_bound(reservation.end()),
          "a reservation is freed only after its mappings");
  reservations_.erase(found);
  give_addresses(reservation.address);
}

std::optional<PageHandle> Memory::create(std::size_t size) {
  require(size != 0 && size % kGranule == 0, "a page is a multiple of the granularity");
  const std::lock_guard lock(mutex_);
  if (size > hardware_.memory_bytes - used_bytes_) return std::nullopt;
  const PageHandle page{next_position_};
  pages_.emplace(page, Page{size});
  next_position_ += size;
  used_bytes_ += size;
  return page;
}

void Memory::destroy(PageHandle page) {
  const std::lock_guard lock(mutex_);
  const auto found = pages_.find(page);
  require(found != pages_.end(), "no such page");
  require(found->second.mapping_count == 0, "a page is destroyed only after its mappings");
  used_bytes_ -= found->second.size;
  pages_.erase(found);
}

bool Memory::map(Extent where, PageHandle page, std::size_t offset) {
  const std::lock_guard lock(mutex_);
  const auto found = pages_.find(page);
  require(found != pages_.end(), "no such page");
  require(offset == 0 && where.size == found->second.size, "only a whole page can be mapped");
  const auto above = reservations_.upper_bound(where.address);
  require(above != reservations_.begin() && where.address % kGranule == 0 &&
              where.end() <= std::prev(above)->first + std::prev(above)->second,
          "a mapping lies in one reservation, on the granularity");
  require(mapping_at(where.address) == mappings_.end() &&
              mappings_.lower_bound(where.address) == mappings_.lower_bound(where.end()),
          "the addresses are mapped already");
  mappings_.emplace(where.address, Mapping{where.size, page});
  ++found->second.mapping_count;
  return true;
}

void Memory::unmap(Extent mappings) {
  if (on_unmap_) on_unmap_(mappings);
  const std::lock_guard lock(mutex_);
  const auto whole = whole_mappings(mappings);
  for (const auto& [start, mapping] : whole) --pages_.at(mapping.page).mapping_count;
  mappings_.erase(whole.begin(), whole.end());
}

bool Memory::set_access(Extent mappings, Access access) {
  const std::lock_guard lock(mutex_);
  for (auto& [start, mapping] : whole_mappings(mappings)) mapping.access = access;
  return true;
}

Access Memory::access(Address address) {
  const std::lock_guard lock(mutex_);
  const auto mapping = mapping_at(address);
  require(mapping != mappings_.end(), "the address is not mapped");
  return mapping->second.access;
}

std::vector<Extent> Memory::physical(Extent addresses) {
  const std::lock_guard lock(mutex_);
  std::vector<Extent> parts;
  for (Address next = addresses.address; next < addresses.end(); next += parts.back().size) {
    require(access(next) == Access::kReadWrite, "the address cannot be written");
    const auto& [start, mapping] = *mapping_at(next);
    parts.push_back({static_cast<Address>(mapping.page) + (next - start),
                     std::min(addresses.end(), start + mapping.size) - next});
  }
  return parts;
}

std::size_t Memory::address_bytes() {
  const std::lock_guard lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& [start, size] : reservations_) bytes += size;
  return bytes;
}

std::ranges::subrange<Memory::Mappings::iterator> Memory::whole_mappings(Extent extent) {
  const auto first = mappings_.find(extent.address);
  auto last = first;
  Address end = extent.address;
  for (; last != mappings_.end() && last->first == end && end < extent.end(); ++last) {
    end += last->second.size;
  }
  require(extent.size != 0 && end == extent.end(), "the addresses are not whole mappings");
  return {first, last};
}

Memory::Mappings::iterator Memory::mapping_at(Address address) {
  const auto above = mappings_.upper_bound(address);
  if (above == mappings_.begin()) return mappings_.end();
  const auto mapping = std::prev(above);
  return address - mapping->first < mapping->second.size ? mapping : mappings_.end();
}

}  // namespace streampool::sim
