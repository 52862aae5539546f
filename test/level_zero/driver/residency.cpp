// Which device may touch which memory, and what that takes of its capacity.
#include <sys/mman.h>
#include <unistd.h>

#include "test/level_zero/driver/devices.hpp"
#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

/// One allocation, or adjacent mappings of one reservation. None for ordinary memory.
std::vector<Region*> regions_under(const Context& context, Range range) {
  std::vector<Region*> regions = state().regions.overlapping(range);
  const std::vector<Reservation*> reservations = state().reservations.overlapping(range);
  if (!reservations.empty()) {
    require(reservations.front()->range.holds(range), "a range runs out of its reservation");
    Address next = range.begin;
    for (const Region* region : regions) {
      if (region->range.begin <= next) next = region->range.end();
    }
    require(next >= range.end(), "a range is reserved, but not all of it is mapped");
  } else if (!regions.empty()) {
    require(regions.front()->range.holds(range), "a range runs out of its allocation");
  }
  for (const Region* region : regions) {
    require(region->context == &context, "the memory belongs to another context");
  }
  return regions;
}

std::vector<Region*> known_regions_under(const Context& context, Range range) {
  std::vector<Region*> regions = regions_under(context, range);
  if (regions.empty() && state().imports.holding(range.begin) == nullptr) {
    refuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "the driver does not know the memory");
  }
  return regions;
}

bool reaches(const Device& device, const Region& region) {
  if (region.type == ZE_MEMORY_TYPE_HOST) return true;
  return region.device == nullptr ? profile().peer_access : can_access(device, *region.device);
}

bool is_device_allocation(const Region& region) {
  return region.type == ZE_MEMORY_TYPE_DEVICE && region.physical == nullptr;
}

void add_residency(Region& region, const Device& device) {
  if (is_device_allocation(region) && region.resident_on.none()) {
    charge(*region.device, region.range.size);
  }
  region.resident_on.set(device.root);
  if (needs_view(device, region)) {
    view_of(device, region);
  } else if (region.physical != nullptr) {
    region.physical->is_resident = true;
  }
}

/// Without `peer_residency`, only a command brings memory to a peer.
bool is_resident_by_use(const Device& device, const Region& region) {
  return !profile().peer_residency && region.type == ZE_MEMORY_TYPE_DEVICE &&
         region.device->root != device.root;
}

void check_access(const Region& mapping, Range range, Use use) {
  const Address end = std::min(range.end(), mapping.range.end()) - mapping.range.begin;
  const Address begin = std::max(range.begin, mapping.range.begin) - mapping.range.begin;
  for (std::size_t page = begin / kSmallPage; page * kSmallPage < end; ++page) {
    const ze_memory_access_attribute_t access = mapping.access_by_small_page[page];
    require(access == ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE ||
                (access == ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY && use == Use::kRead),
            "a mapping's access attribute forbids the command");
  }
}

/// Intel's driver submits every mapping of the reservation with the command, whoever owns it.
void check_reservation(const Device& device, Range range) {
  const Reservation* reservation = state().reservations.holding(range.begin);
  if (reservation == nullptr || profile().peer_mappings) return;
  if (needs_view(device, *state().regions.holding(range.begin))) return;
  for (const Region* mapping : state().regions.overlapping(reservation->range)) {
    require(mapping->device->root == device.root,
            "a command's reservation holds memory of another root device");
  }
}

}  // namespace

void charge(const Device& device, std::size_t size) {
  const std::size_t share = size / device.tiles.count();
  auto charged = state().charged_by_tile;
  for (std::size_t tile = 0; tile < charged.size(); ++tile) {
    if (!device.tiles[tile]) continue;
    if (share > tile_bytes() - charged[tile]) {
      refuse(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "the device is full");
    }
    charged[tile] += share;
  }
  state().charged_by_tile = charged;
}

void refund(const Device& device, std::size_t size) {
  for (std::size_t tile = 0; tile < device.tiles.size(); ++tile) {
    if (device.tiles[tile]) state().charged_by_tile[tile] -= size / device.tiles.count();
  }
}

void make_resident(ze_context_handle_t context_handle, ze_device_handle_t device_handle,
                   void* pointer, std::size_t size) {
  const Context& context = state().contexts.get(context_handle);
  const Device& device = device_in(context, device_handle);
  const auto regions = known_regions_under(context, Range::of(not_null(pointer), size));
  for (const Region* region : regions) {
    require(reaches(device, *region), ZE_RESULT_ERROR_INVALID_ARGUMENT,
            "memory is made resident on a device that cannot reach it");
    if (is_resident_by_use(device, *region)) {
      refuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "this driver makes nothing resident on a peer");
    }
  }
  for (Region* region : regions) add_residency(*region, device);
}

void evict(ze_context_handle_t context_handle, ze_device_handle_t device_handle, void* pointer,
           std::size_t size) {
  const Context& context = state().contexts.get(context_handle);
  const Device& device = device_in(context, device_handle);
  for (Region* region : known_regions_under(context, Range::of(not_null(pointer), size))) {
    require(!is_in_use(region->range, &device), "memory is evicted under a pending command");
    if (!region->resident_on[device.root]) continue;
    region->resident_on.reset(device.root);
    if (region->physical != nullptr && region->device->root == device.root) {
      region->physical->is_resident = false;
    }
    if (is_device_allocation(*region) && region->resident_on.none()) {
      refund(*region->device, region->range.size);
    }
  }
}

bool check_use(const List& list, Range range, Use use) {
  const std::vector<Region*> regions = regions_under(*list.context, range);
  for (Region* region : regions) {
    require(reaches(*list.device, *region), "the list's device cannot reach the memory");
    if (use == Use::kHint || region->type != ZE_MEMORY_TYPE_DEVICE) continue;
    if (profile().implicit_residency || is_resident_by_use(*list.device, *region)) {
      add_residency(*region, *list.device);
    }
    require(region->resident_on[list.device->root],
            "device memory is not resident on the list's device");
    if (region->physical != nullptr && profile().access_rights) check_access(*region, range, use);
  }
  if (!regions.empty()) {
    check_reservation(*list.device, range);
    return true;
  }
  require(is_in_process(range), "a command names memory that is freed, or never existed");
  const Import* import = state().imports.holding(range.begin);
  return import != nullptr && import->range.holds(range);
}

bool is_in_process(Range range) {
  const std::size_t lead = range.begin % static_cast<std::size_t>(getpagesize());
  return msync(reinterpret_cast<void*>(range.begin - lead), range.size + lead, MS_ASYNC) == 0;
}

}  // namespace streampool::test::ze
