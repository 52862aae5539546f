#include "backends/level_zero/mappings.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "backends/extent_map.hpp"
#include "backends/level_zero/residency.hpp"

namespace streampool::level_zero {
namespace {

/// Intel's driver shows another root device each piece at an unrelated address, and goes on showing
/// it after an unmap. No trial can tell a better driver without risking a fault on the device.
void check_can_reach(const Device& device, const Device& owner) {
  if (device.ordinal == owner.ordinal) return;
  throw_unsupported(
      "Level Zero device {} cannot have access to mapped memory of device {}: peer access does not "
      "go with a Mapping, a GrowableBuffer or a pool with mapping=on",
      device.ordinal, owner.ordinal);
}

}  // namespace

ze_result_t try_map(ze_context_handle_t context, Address address, const Piece& piece) {
  void* const start = to_pointer(address);
  const ze_result_t result = ze().map.attempt(context, start, piece.size, piece.physical,
                                              piece.offset, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
  // Intel's driver maps, then makes the memory resident, and keeps the mapping if that fails.
  void* base = nullptr;
  if (means_no_room(result) && ze().get_address_range.is_granted(context, start, &base, nullptr)) {
    ze().unmap(context, start, piece.size);
  }
  return result;
}

void evict_mapping(ze_context_handle_t context, const Device& owner, Extent mapping) noexcept {
  ze().evict.attempt(context, owner.handle, to_pointer(mapping.address), mapping.size);
}

void Mappings::add(const Device& owner, Extent reservation, Extent where,
                   const std::vector<Piece>& pieces) {
  const LockGuard lock(mutex_);
  if (extent_map::overlaps(mappings_, where)) {
    throw_invalid("{} bytes at {:#x} overlap a mapping", where.size, where.address);
  }
  // Intel's driver submits all of a reservation's memory with any command that uses some of it.
  if (const auto other = mappings_.lower_bound(reservation.address);
      other != mappings_.end() && reservation.contains(other->first) &&
      other->second.owner->ordinal != owner.ordinal) {
    throw_unsupported("on Level Zero, one address range cannot hold memory of devices {} and {}",
                      other->second.owner->ordinal, owner.ordinal);
  }
  // Made first, so that nothing can throw once the mapping is noted.
  std::multiset<ze_physical_mem_handle_t> physicals;
  for (const Piece& piece : pieces) physicals.insert(piece.physical);
  mappings_.emplace(
      where.address,
      Mapping{.owner = &owner, .size = where.size, .pieces = pieces, .mapped = {where.address, 0}});
  physicals_.merge(physicals);
}

bool Mappings::has_mapped(const std::vector<Piece>& pieces) {
  const LockGuard lock(mutex_);
  return std::ranges::any_of(pieces, [&](const Piece& piece) {
    engine::assume_held(mutex_);
    return physicals_.contains(piece.physical);
  });
}

bool Mappings::map_pieces(Mapping& mapping) {
  for (; mapping.mapped_pieces < mapping.pieces.size(); ++mapping.mapped_pieces) {
    const Piece& piece = mapping.pieces[mapping.mapped_pieces];
    const ze_result_t result = try_map(context_, mapping.mapped.end(), piece);
    if (means_no_room(result)) return false;
    ze().map.check(result);
    mapping.mapped.size += piece.size;
  }
  return true;
}

void Mappings::unmap_pieces(Mapping& mapping) {
  for (; mapping.mapped_pieces > 0; --mapping.mapped_pieces) {
    const std::size_t size = mapping.pieces[mapping.mapped_pieces - 1].size;
    const Extent last{mapping.mapped.end() - size, size};
    evict_mapping(context_, *mapping.owner, last);
    ze().unmap.unless_exited(context_, to_pointer(last.address), last.size);
    mapping.mapped.size -= size;
  }
}

bool Mappings::set_users(Mapping& mapping, Users users) {
  // A device that loses its access stays resident: the driver may keep that for the whole root.
  const Users before = std::exchange(mapping.users, std::move(users));
  if (mapping.users.empty()) {
    unmap_pieces(mapping);
    return true;
  }
  if (!map_pieces(mapping)) return false;
  for (const Device* user : mapping.users) {
    if (before.contains(user)) continue;
    Address next = mapping.mapped.address;
    for (const Piece& piece : mapping.pieces) {
      if (!make_resident(context_, *user, {next, piece.size})) return false;
      next += piece.size;
    }
  }
  return true;
}

template <typename Change>
bool Mappings::change_users(Extent span, Change change) {
  std::vector<std::pair<Mapping*, Users>> changed;
  ScopeGuard changing([&] {
    for (auto& [mapping, before] : changed) set_users(*mapping, std::move(before));
  });
  for (auto& [address, mapping] : extent_map::whole_mappings(mappings_, span)) {
    Users users = change(std::as_const(mapping));
    changed.emplace_back(&mapping, mapping.users);
    if (!set_users(mapping, std::move(users))) return false;
  }
  changing.dismiss();
  return true;
}

void Mappings::remove(Extent span) {
  const LockGuard lock(mutex_);
  change_users(span, [](const Mapping& /*mapping*/) { return Users(); });
  const auto run = extent_map::whole_mappings(mappings_, span);
  for (const Mapping& mapping : std::views::values(run)) {
    for (const Piece& piece : mapping.pieces) physicals_.erase(physicals_.find(piece.physical));
  }
  mappings_.erase(run.begin(), run.end());
}

bool Mappings::set_access(const Device& device, Extent span, Access access) {
  if (access == Access::kRead) {
    throw_unsupported(
        "Level Zero has no read-only mappings, since Intel's driver lets writes through: ask for "
        "read_write");
  }
  const LockGuard lock(mutex_);
  return change_users(span, [&](const Mapping& mapping) {
    Users users = mapping.users;
    if (access == Access::kNone) {
      users.erase(&device);
    } else {
      check_can_reach(device, *mapping.owner);
      users.insert(&device);
    }
    return users;
  });
}

Access Mappings::access(const Device& device, Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(mappings_, address);
  return found != mappings_.end() && found->second.users.contains(&device) ? Access::kReadWrite
                                                                           : Access::kNone;
}

const Device& Mappings::device_with_access(const Device& user, Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(mappings_, address);
  if (found == mappings_.end()) return user;
  const Users& users = found->second.users;
  if (users.empty()) throw_invalid("no device has access to the mapping at {:#x}", address);
  return users.contains(&user) ? user : **users.begin();
}

}  // namespace streampool::level_zero
