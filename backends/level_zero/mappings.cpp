#include "backends/level_zero/mappings.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "backends/extent_map.hpp"
#include "backends/level_zero/residency.hpp"

namespace streampool::level_zero {
namespace {

ze_memory_access_attribute_t to_attribute(Access access) {
  if (access == Access::kReadWrite) return ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE;
  if (access == Access::kRead) return ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY;
  return ZE_MEMORY_ACCESS_ATTRIBUTE_NONE;
}

/// The devices that have any access.
auto users_in(const std::map<const Device*, Access>& access) {
  return access |
         std::views::filter([](const auto& entry) { return entry.second != Access::kNone; }) |
         std::views::keys;
}

Access most_in(const std::map<const Device*, Access>& access) {
  return access.empty() ? Access::kNone : std::ranges::max(std::views::values(access));
}

}  // namespace

std::optional<Address> reserve_addresses(ze_context_handle_t context, std::size_t size,
                                         Address hint) {
  void* start = nullptr;
  ze_result_t result = ze().reserve.attempt(context, to_pointer(hint), size, &start);
  // Older validation layers insist on a hint. The driver looks elsewhere if this one is taken.
  if (result == ZE_RESULT_ERROR_INVALID_NULL_POINTER) {
    constexpr Address kAnyHint = Address{1} << 45;
    result = ze().reserve.attempt(context, to_pointer(kAnyHint), size, &start);
  }
  if (means_no_room(result) || result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE) return std::nullopt;
  ze().reserve.check(result);
  return reinterpret_cast<Address>(start);
}

ze_result_t try_map(ze_context_handle_t context, Address address, const Piece& piece,
                    ze_memory_access_attribute_t access) {
  void* const start = to_pointer(address);
  const ze_result_t result =
      ze().map.attempt(context, start, piece.size, piece.physical, piece.offset, access);
  // Intel's driver maps, then makes the memory resident, and keeps the mapping if that fails.
  void* base = nullptr;
  if (means_no_room(result) && ze().get_address_range.is_granted(context, start, &base, nullptr)) {
    ze().unmap(context, start, piece.size);
  }
  return result;
}

bool Mappings::map(const Device& owner, Extent where, const std::vector<Piece>& pieces) {
  const LockGuard lock(mutex_);
  if (extent_map::overlaps(mappings_, where)) {
    throw_invalid("{} bytes at {:#x} overlap a mapping", where.size, where.address);
  }
  const auto entry = mappings_.emplace(where.address, Mapping{&owner, where.size}).first;
  Mapping& mapping = entry->second;
  ScopeGuard adding([&] {
    engine::assume_held(mutex_);
    unmap_parts(mappings_.extract(entry).mapped());
  });
  mapping.parts.reserve(pieces.size());
  Address next = where.address;
  for (const Piece& piece : pieces) {
    // Made first, so that nothing can throw once the part is mapped.
    std::multiset<ze_physical_mem_handle_t> use{piece.physical};
    const ze_result_t result = try_map(context_, next, piece, ZE_MEMORY_ACCESS_ATTRIBUTE_NONE);
    if (means_no_room(result)) return false;
    ze().map.check(result);
    mapping.parts.push_back({{next, piece.size}, piece.physical, piece.offset});
    mapped_.merge(use);
    next += piece.size;
  }
  adding.dismiss();
  return true;
}

bool Mappings::has_mapped(const std::vector<Piece>& pieces) {
  const LockGuard lock(mutex_);
  return std::ranges::any_of(pieces, [&](const Piece& piece) {
    engine::assume_held(mutex_);
    return mapped_.contains(piece.physical);
  });
}

void Mappings::unmap_parts(Mapping& mapping) {
  for (; !mapping.parts.empty(); mapping.parts.pop_back()) {
    const Part& part = mapping.parts.back();
    ze().unmap.unless_exited(context_, to_pointer(part.address), part.size);
    mapped_.erase(mapped_.find(part.physical));
  }
}

void Mappings::map_again(const Mapping& mapping, const Part& part) {
  void* const start = to_pointer(part.address);
  ze().map(context_, start, part.size, part.physical, part.offset,
           to_attribute(most_in(mapping.access)));
  for (const Device* user : users_in(mapping.access)) {
    ze().make_resident(context_, user->handle, start, part.size);
  }
}

void Mappings::unmap(Extent span) {
  const LockGuard lock(mutex_);
  const auto run = extent_map::whole_mappings(mappings_, span);
  const auto for_each_part = [&](const auto& visit) {
    for (const Mapping& mapping : std::views::values(run)) {
      for (const Part& part : mapping.parts) visit(mapping, part);
    }
  };
  Address reached = span.address;
  ScopeGuard unmapping([&] {
    for_each_part([&](const Mapping& mapping, const Part& part) {
      if (part.address < reached) map_again(mapping, part);
    });
  });
  for_each_part([&](const Mapping& /*mapping*/, const Part& part) {
    ze().unmap.unless_exited(context_, to_pointer(part.address), part.size);
    reached = part.end();
  });
  unmapping.dismiss();
  for_each_part([&](const Mapping& /*mapping*/, const Part& part) {
    engine::assume_held(mutex_);
    mapped_.erase(mapped_.find(part.physical));
  });
  mappings_.erase(run.begin(), run.end());
}

bool Mappings::apply(Mapping& mapping, const Device& device, Access access) {
  const Access before = std::exchange(mapping.access[&device], access);
  if (before == access) return true;
  const ze_memory_access_attribute_t attribute = to_attribute(most_in(mapping.access));
  for (const Part& part : mapping.parts) {
    void* const start = to_pointer(part.address);
    if (!ze().set_access.if_room(context_, start, part.size, attribute)) return false;
    if (access == Access::kNone) {
      evict_from_peer(context_, *mapping.owner, users_in(mapping.access), device,
                      {part.address, part.size});
    } else if (before == Access::kNone &&
               !ze().make_resident.if_room(context_, device.handle, start, part.size)) {
      return false;
    }
  }
  return true;
}

bool Mappings::set_access(const Device& device, Extent span, Access access) {
  const LockGuard lock(mutex_);
  std::vector<std::pair<Mapping*, Access>> changed;
  ScopeGuard changing([&] {
    for (const auto& [mapping, before] : changed) apply(*mapping, device, before);
  });
  for (auto& [address, mapping] : extent_map::whole_mappings(mappings_, span)) {
    changed.emplace_back(&mapping, mapping.access[&device]);
    if (!apply(mapping, device, access)) return false;
  }
  changing.dismiss();
  return true;
}

Access Mappings::access(const Device& device, Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(mappings_, address);
  return found != mappings_.end() ? found->second.access[&device] : Access::kNone;
}

const Device* Mappings::owner_out_of_reach(const Device& user, Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(mappings_, address);
  if (found == mappings_.end() || found->second.access[&user] != Access::kNone) return nullptr;
  Mapping& mapping = found->second;
  return mapping.access[mapping.owner] != Access::kNone ? mapping.owner : nullptr;
}

}  // namespace streampool::level_zero
