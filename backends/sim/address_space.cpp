#include "backends/sim/address_space.hpp"

#include <algorithm>
#include <iterator>

#include "backends/extent_map.hpp"

namespace streampool::sim {
namespace {

constexpr Address kLowest = Address{1} << 60;
constexpr Address kEnd = kLowest + (Address{1} << 48);

}  // namespace

Access AddressSpace::Mapping::granted_to(Owner device) const {
  const auto found = granted.find(device);
  return found != granted.end() ? found->second : Access::kNone;
}

AddressSpace& AddressSpace::instance() {
  static auto* const space = new AddressSpace;  // Never destroyed: static pools may outlive it.
  return *space;
}

bool AddressSpace::is_outside(Extent addresses) {
  return addresses.address >= kEnd ||
         addresses.size <= engine::less_or_zero(kLowest, addresses.address);
}

std::optional<Address> AddressSpace::reserve(Owner owner, std::size_t size, std::size_t alignment,
                                             Address hint) {
  if (size > kEnd - kLowest) return std::nullopt;
  const LockGuard lock(mutex_);
  Address start = engine::round_up(hint >= kLowest && hint < kEnd ? hint : kLowest, alignment);
  for (const auto& [other_start, other] : reservations_) {
    if (other_start >= start + size) break;
    start = std::max(start, engine::round_up(other_start + other.size, alignment));
  }
  if (start + size > kEnd) return std::nullopt;
  reservations_.emplace(start, Reservation{size, owner});
  return start;
}

void AddressSpace::unreserve(Extent reservation) {
  const LockGuard lock(mutex_);
  const auto found = reservations_.find(reservation.address);
  require(found != reservations_.end() && found->second.size == reservation.size,
          "only a whole reservation can be freed");
  require(mappings_starting_in(reservation).empty(),
          "a reservation is freed only after its mappings");
  reservations_.erase(found);
}

std::size_t AddressSpace::reserved_bytes(Owner owner) {
  const LockGuard lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& [start, reservation] : reservations_) {
    if (reservation.owner == owner) bytes += reservation.size;
  }
  return bytes;
}

void AddressSpace::map(const Mapping& mapping) {
  const Extent where = mapping.where;
  const LockGuard lock(mutex_);
  const auto reservation = extent_map::find(reservations_, where.address);
  require(reservation != reservations_.end() &&
              where.end() <= reservation->first + reservation->second.size,
          "a mapping lies in one reservation");
  require(!extent_map::overlaps(mappings_, where), "the addresses are mapped already");
  mappings_.emplace(where.address, mapping);
  ++mapping_counts_[mapping.page];
}

void AddressSpace::unmap(Extent mappings) {
  const LockGuard lock(mutex_);
  erase(whole_mappings(mappings));
}

bool AddressSpace::is_mapped(PageHandle page) {
  const LockGuard lock(mutex_);
  return mapping_counts_.contains(page);
}

void AddressSpace::set_access(Owner device, Extent mappings, Access access) {
  const LockGuard lock(mutex_);
  for (auto& [start, mapping] : whole_mappings(mappings)) mapping.granted[device] = access;
}

std::optional<AddressSpace::Mapping> AddressSpace::mapping_at(Address address) {
  const LockGuard lock(mutex_);
  const auto mapping = extent_map::find(mappings_, address);
  return mapping != mappings_.end() ? std::optional(mapping->second) : std::nullopt;
}

std::vector<AddressSpace::Mapping> AddressSpace::mappings_under(Extent addresses) {
  require(addresses.end() >= addresses.address, "the addresses wrap around");
  const LockGuard lock(mutex_);
  std::vector<Mapping> found;
  for (Address next = addresses.address; next < addresses.end(); next = found.back().where.end()) {
    const auto mapping = extent_map::find(mappings_, next);
    require(mapping != mappings_.end(), "the address is not mapped");
    found.push_back(mapping->second);
  }
  return found;
}

void AddressSpace::forget(Owner owner) {
  const LockGuard lock(mutex_);
  for (const auto& [start, reservation] : reservations_) {
    if (reservation.owner == owner) erase(mappings_starting_in({start, reservation.size}));
  }
  std::erase_if(reservations_, [&](const auto& entry) { return entry.second.owner == owner; });
  for (auto mapping = mappings_.begin(); mapping != mappings_.end();) {
    mapping->second.granted.erase(owner);
    mapping = mapping->second.owner == owner ? erase(mapping) : std::next(mapping);
  }
}

AddressSpace::MappingRange AddressSpace::mappings_starting_in(Extent extent) {
  return {mappings_.lower_bound(extent.address), mappings_.lower_bound(extent.end())};
}

AddressSpace::MappingRange AddressSpace::whole_mappings(Extent extent) {
  const auto run = extent_map::find_run(mappings_, extent);
  require(extent.size != 0 && run, "the addresses are not whole mappings");
  return *run;
}

AddressSpace::Mappings::iterator AddressSpace::erase(Mappings::iterator mapping) {
  const auto count = mapping_counts_.find(mapping->second.page);
  if (--count->second == 0) mapping_counts_.erase(count);
  return mappings_.erase(mapping);
}

void AddressSpace::erase(MappingRange mappings) {
  for (auto mapping = mappings.begin(); mapping != mappings.end();) mapping = erase(mapping);
}

}  // namespace streampool::sim
