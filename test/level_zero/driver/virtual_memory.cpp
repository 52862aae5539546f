// Reservations, and physical memory, which is a range of one sparse file.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

int file() {
  static const int descriptor = memfd_create("ze_test_driver", MFD_CLOEXEC);
  return descriptor;
}

Range extend_file(std::size_t size) {
  static Address end = 0;
  const Range added = {end, size};
  const std::vector<unsigned char> poison(kPoisonedBytes, kPoison);
  require(ftruncate(file(), static_cast<off_t>(added.end())) == 0 &&
              pwrite(file(), poison.data(), poison.size(), static_cast<off_t>(added.begin)) > 0,
          "the file behind physical memory cannot grow");
  end = added.end();
  return added;
}

const Context& mapping_context(ze_context_handle_t handle) {
  const Context& context = state().contexts.get(handle);
  if (!profile().virtual_memory) refuse(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, "no virtual memory");
  return context;
}

void check_pages(Range range, std::size_t page) {
  require(range.size != 0 && range.size % page == 0, ZE_RESULT_ERROR_UNSUPPORTED_SIZE,
          "a size is not a multiple of the page size for it");
  require(range.begin % page == 0, ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT,
          "an address or offset is not a multiple of the page size");
}

Reservation& reservation_around(ze_context_handle_t handle, Range range, std::size_t page) {
  const Context& context = mapping_context(handle);
  check_pages(range, page);
  Reservation* found = state().reservations.holding(range.begin);
  require(found != nullptr && found->context == &context && found->range.holds(range),
          "a range is not within one reservation of the context");
  return *found;
}

int protection_for(ze_memory_access_attribute_t access) {
  if (access == ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE) return PROT_READ | PROT_WRITE;
  if (access == ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY) return PROT_READ;
  require(access == ZE_MEMORY_ACCESS_ATTRIBUTE_NONE, ZE_RESULT_ERROR_INVALID_ENUMERATION,
          "the access attribute is unknown");
  return PROT_NONE;
}

void drop_mapping(const Region& mapping) {
  const Range range = mapping.range;
  require(!is_in_use(range), "memory is unmapped under a pending command");
  require(mmap(range.pointer(), range.size, PROT_NONE,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED,
          "the process has too many mappings");
  --mapping.physical->mappings;
  state().regions.erase(range.begin);
}

void drop_reservation(Range range) {
  for (const Region* mapping : state().regions.overlapping(range)) drop_mapping(*mapping);
  drop_views_at(range.begin);
  munmap(range.pointer(), range.size);
  state().reservations.erase(range.begin);
}

void drop_physical(ze_physical_mem_handle_t handle) {
  const Physical& physical = state().physicals.get(handle);
  if (physical.is_charged) refund(*physical.device, physical.in_file.size);
  fallocate(file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(physical.in_file.begin), static_cast<off_t>(physical.in_file.size));
  state().physicals.erase(handle);
}

Physical& physical_in(const Context& context, ze_physical_mem_handle_t handle) {
  Physical& physical = state().physicals.get(handle);
  require(physical.context == &context, "the physical memory belongs to another context");
  return physical;
}

void query_page_size(ze_context_handle_t context, ze_device_handle_t device, std::size_t size,
                     std::size_t* page) {
  device_in(state().contexts.get(context), device);
  require(size != 0, ZE_RESULT_ERROR_UNSUPPORTED_SIZE, "the size is 0");
  // Debian's driver answers so, though it can neither reserve nor map.
  *not_null(page) =
      profile().virtual_memory ? page_size_for(size) : std::max(std::bit_floor(size), kSmallPage);
}

void reserve(ze_context_handle_t handle, const void* hint, std::size_t size, void** result) {
  const Context& context = mapping_context(handle);
  not_null(result);
  check_pages(Range::of(hint, size), page_size_for(size));
  const Range range = map_anonymous(size, page_size_for(size), PROT_NONE, hint);
  if (range.size == 0) refuse(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "no addresses are left");
  state().reservations[range.begin] = {range, &context};
  *result = range.pointer();
}

void unreserve(ze_context_handle_t context, const void* pointer, std::size_t size) {
  const Range range = Range::of(pointer, size);
  require(range.holds(reservation_around(context, range, page_size_for(size)).range),
          "only part of a reservation is freed");
  drop_reservation(range);
}

void create_physical(ze_context_handle_t handle, ze_device_handle_t device_handle,
                     ze_physical_mem_desc_t* description, ze_physical_mem_handle_t* result) {
  const Context& context = mapping_context(handle);
  const Device& device = device_in(context, device_handle);
  not_null(result);
  require_flags(typed(description, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC).flags, 1);
  const std::size_t size = description->size;
  check_pages({0, size}, page_size_for(size));
  if (size > device.total_bytes()) refuse(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "over the total");
  const bool is_charged = !profile().overcommit_pages;
  if (is_charged) charge(device, size);
  *result = state().physicals.add({&context, &device, extend_file(size), is_charged});
}

void destroy_physical(ze_context_handle_t context, ze_physical_mem_handle_t handle) {
  require(physical_in(mapping_context(context), handle).mappings == 0,
          ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "physical memory is destroyed while it is mapped");
  drop_physical(handle);
}

void map(ze_context_handle_t context, const void* pointer, std::size_t size,
         ze_physical_mem_handle_t handle, std::size_t offset, ze_memory_access_attribute_t access) {
  const Range range = Range::of(pointer, size);
  Reservation& reservation = reservation_around(context, range, page_size_for(size));
  Physical& physical = physical_in(*reservation.context, handle);
  check_pages({offset, size}, page_size_for(size));
  const int protection = protection_for(access);
  const Range in_file = {physical.in_file.begin + offset, size};
  require(physical.in_file.holds(in_file), "a mapping runs out of its physical memory");
  require(state().regions.overlapping(range).empty(), "the addresses are mapped already");
  if (!profile().double_mapping && physical.mappings > 0) {
    refuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "this driver maps no physical object twice");
  }
  map_file(range.pointer(), in_file, profile().access_rights ? protection : PROT_READ | PROT_WRITE);
  reservation.access = access;
  physical.is_resident = true;
  ++physical.mappings;
  // As in Intel's driver, mapping makes the memory resident on its own device.
  state().regions[range.begin] = {.range = range,
                                  .context = physical.context,
                                  .device = physical.device,
                                  .type = ZE_MEMORY_TYPE_DEVICE,
                                  .id = next_serial(),
                                  .resident_on = 1U << physical.device->root,
                                  .physical = &physical,
                                  .in_file = in_file,
                                  .access_by_small_page = std::vector(size / kSmallPage, access)};
  // As there too, the mapping stays if that fails.
  if (!physical.is_charged) charge(*physical.device, physical.in_file.size);
  physical.is_charged = true;
}

void unmap(ze_context_handle_t context, const void* pointer, std::size_t size) {
  const Range range = Range::of(pointer, size);
  reservation_around(context, range, page_size_for(size));
  // Intel's driver looks a mapping up by its start, and would leave any others in place.
  const Region* mapping = state().regions.holding(range.begin);
  require(mapping != nullptr && mapping->range.begin == range.begin && mapping->range.size == size,
          "what is unmapped is not exactly one mapping");
  drop_mapping(*mapping);
}

/// Null where nothing is mapped.
ze_memory_access_attribute_t* access_at(Address address) {
  Region* mapping = state().regions.holding(address);
  if (mapping == nullptr) return nullptr;
  return &mapping->access_by_small_page[(address - mapping->range.begin) / kSmallPage];
}

/// Intel's way to set access, which forgets the offset and protects nothing.
void map_again_from_start(Address address) {
  Region* mapping = state().regions.holding(address);
  if (mapping == nullptr || mapping->range.begin != address) return;
  require(!is_in_use(mapping->range), "memory is mapped again under a pending command");
  mapping->in_file.begin = mapping->physical->in_file.begin;
  map_file(mapping->range.pointer(), mapping->in_file, PROT_READ | PROT_WRITE);
}

void set_access(ze_context_handle_t context, const void* pointer, std::size_t size,
                ze_memory_access_attribute_t access) {
  const Range range = Range::of(pointer, size);
  Reservation& reservation = reservation_around(context, range, kSmallPage);
  const int protection = protection_for(access);
  if (!profile().access_rights) {
    if (std::exchange(reservation.access, access) != access) map_again_from_start(range.begin);
    return;
  }
  for (const Region* mapping : state().regions.overlapping(range)) {
    const Address begin = std::max(range.begin, mapping->range.begin);
    const Range part = {begin, std::min(range.end(), mapping->range.end()) - begin};
    bool narrows = false;
    for (Address page = part.begin; page < part.end(); page += kSmallPage) {
      narrows |= (protection_for(std::exchange(*access_at(page), access)) & ~protection) != 0;
    }
    require(!narrows || !is_in_use(part), "access is taken away under a pending command");
    require(mprotect(part.pointer(), part.size, protection) == 0,
            "the process has too many mappings");
  }
}

void get_access(ze_context_handle_t context, const void* pointer, std::size_t size,
                ze_memory_access_attribute_t* access, std::size_t* alike) {
  const Range range = Range::of(pointer, size);
  const Reservation& reservation = reservation_around(context, range, kSmallPage);
  if (!profile().access_rights) {
    *not_null(access) = reservation.access;
    *not_null(alike) = reservation.range.size;
    return;
  }
  const auto at = [&](std::size_t offset) {
    const ze_memory_access_attribute_t* found = access_at(range.begin + offset);
    return found == nullptr ? ZE_MEMORY_ACCESS_ATTRIBUTE_NONE : *found;
  };
  *not_null(access) = at(0);
  for (*not_null(alike) = 0; *alike < size && at(*alike) == *access;) *alike += kSmallPage;
}

}  // namespace

Range map_file(void* start, Range in_file, int protection) {
  const int flags = MAP_SHARED | (start != nullptr ? MAP_FIXED : 0);
  start = mmap(start, in_file.size, protection, flags, file(), static_cast<off_t>(in_file.begin));
  require(start != MAP_FAILED, "the process has too many mappings");
  return Range::of(start, in_file.size);
}

void drop_virtual_memory_of(const Context& context) {
  drop_views_of(context);
  for (auto next = state().reservations.begin(); next != state().reservations.end();) {
    const Reservation& reservation = (next++)->second;
    if (reservation.context == &context) drop_reservation(reservation.range);
  }
  for (auto next = state().physicals.begin(); next != state().physicals.end();) {
    const auto& [handle, physical] = *next++;
    if (physical.context == &context) drop_physical(handle);
  }
}

}  // namespace streampool::test::ze

namespace ze = streampool::test::ze;

ze_result_t zeGetVirtualMemProcAddrTable(ze_api_version_t, ze_virtual_mem_dditable_t* table) {
  table->pfnQueryPageSize = ze::kEntry<ze::query_page_size, "zeVirtualMemQueryPageSize">;
  table->pfnReserve = ze::kEntry<ze::reserve, "zeVirtualMemReserve">;
  table->pfnFree = ze::kEntry<ze::unreserve, "zeVirtualMemFree">;
  table->pfnMap = ze::kEntry<ze::map, "zeVirtualMemMap">;
  table->pfnUnmap = ze::kEntry<ze::unmap, "zeVirtualMemUnmap">;
  table->pfnSetAccessAttribute = ze::kEntry<ze::set_access, "zeVirtualMemSetAccessAttribute">;
  table->pfnGetAccessAttribute = ze::kEntry<ze::get_access, "zeVirtualMemGetAccessAttribute">;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetPhysicalMemProcAddrTable(ze_api_version_t, ze_physical_mem_dditable_t* table) {
  table->pfnCreate = ze::kEntry<ze::create_physical, "zePhysicalMemCreate">;
  table->pfnDestroy = ze::kEntry<ze::destroy_physical, "zePhysicalMemDestroy">;
  return ZE_RESULT_SUCCESS;
}
