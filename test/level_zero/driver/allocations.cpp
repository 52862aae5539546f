// Host, device and shared allocations.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "test/level_zero/driver/devices.hpp"
#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

constexpr std::size_t kHostBytes = std::size_t{32} << 30;

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }
std::size_t host_page() { return static_cast<std::size_t>(getpagesize()); }

bool relaxes_size(const void* extensions) {
  bool is_relaxed = false;
  for (const void* next = extensions; next != nullptr;) {
    const auto& limits = typed(static_cast<const ze_relaxed_allocation_limits_exp_desc_t*>(next),
                               ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
    require(profile().relaxed_limits, ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
            "the driver does not list the extension for relaxed limits");
    require_flags(limits.flags, ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE);
    is_relaxed |= limits.flags != 0;
    next = limits.pNext;
  }
  return is_relaxed;
}

// These two return whether the size may exceed the usual limit.
bool check_description(const ze_device_mem_alloc_desc_t* description) {
  require_flags(typed(description, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC).flags, 0x7);
  require(description->ordinal == 0, "the device has no memory of that ordinal");
  return relaxes_size(description->pNext);
}

bool check_description(const ze_host_mem_alloc_desc_t* description) {
  require_flags(typed(description, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC).flags, 0xf);
  return relaxes_size(description->pNext);
}

std::size_t free_host_bytes() {
  std::size_t bytes = kHostBytes;
  for (const auto& [address, region] : state().regions) {
    if (region.type != ZE_MEMORY_TYPE_DEVICE) bytes -= region.range.size;
  }
  return bytes;
}

// Device memory is overcommitted: it takes room only once it is resident.
void allocate(Region region, std::size_t size, std::size_t alignment, bool is_relaxed,
              void** result) {
  not_null(result);
  require(size != 0, ZE_RESULT_ERROR_UNSUPPORTED_SIZE, "the size is 0");
  require((alignment & (alignment - 1)) == 0, ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT,
          "the alignment is not a power of two");
  // As in Intel's driver, the first device's cap holds for host memory.
  const std::size_t cap = largest_allocation(region.device == nullptr ? 0 : region.device->root);
  if ((size > cap && !is_relaxed) ||
      (region.device != nullptr && size > region.device->total_bytes())) {
    refuse(ZE_RESULT_ERROR_UNSUPPORTED_SIZE, "the size is over the limit");
  }
  if (region.type != ZE_MEMORY_TYPE_DEVICE && size > free_host_bytes()) {
    refuse(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, "the host is full");
  }
  const std::size_t page = region.type == ZE_MEMORY_TYPE_HOST ? host_page() : kSmallPage;
  region.range = map_anonymous(size, std::max(alignment, page), PROT_READ | PROT_WRITE, nullptr);
  if (region.range.size == 0) refuse(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, "mmap failed");
  region.id = next_serial();
  *result = std::memset(region.range.pointer(), kPoison, std::min(size, kPoisonedBytes));
  state().regions.emplace(region.range.begin, region);
}

void allocate_device(ze_context_handle_t handle, const ze_device_mem_alloc_desc_t* description,
                     std::size_t size, std::size_t alignment, ze_device_handle_t device,
                     void** result) {
  const Context& context = state().contexts.get(handle);
  allocate(
      {.context = &context, .device = &device_in(context, device), .type = ZE_MEMORY_TYPE_DEVICE},
      size, alignment, check_description(description), result);
}

void allocate_host(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* description,
                   std::size_t size, std::size_t alignment, void** result) {
  const bool is_relaxed = check_description(description);
  allocate(
      {.context = &state().contexts.get(context),
       .type = ZE_MEMORY_TYPE_HOST,
       .is_write_combined = (description->flags & ZE_HOST_MEM_ALLOC_FLAG_BIAS_WRITE_COMBINED) != 0},
      size, alignment, is_relaxed, result);
}

void allocate_shared(ze_context_handle_t handle, const ze_device_mem_alloc_desc_t* on_device,
                     const ze_host_mem_alloc_desc_t* on_host, std::size_t size,
                     std::size_t alignment, ze_device_handle_t device, void** result) {
  const Context& context = state().contexts.get(handle);
  check_description(on_host);  // Only the device's descriptor relaxes the limit.
  allocate({.context = &context,
            .device = device == nullptr ? nullptr : &device_in(context, device),
            .type = ZE_MEMORY_TYPE_SHARED},
           size, alignment, check_description(on_device), result);
}

void drop(const Region& region) {
  const Range range = region.range;
  if (region.type == ZE_MEMORY_TYPE_DEVICE && region.resident_on.any()) {
    refund(*region.device, range.size);
  }
  munmap(range.pointer(), range.size);
  state().regions.erase(range.begin);
}

const Region* find_region(ze_context_handle_t handle, const void* pointer) {
  const Context& context = state().contexts.get(handle);
  const Region* region = state().regions.holding(reinterpret_cast<Address>(not_null(pointer)));
  return region != nullptr && region->context == &context ? region : nullptr;
}

void free_memory(ze_context_handle_t context, void* pointer) {
  const Region* region = find_region(context, pointer);
  require(region != nullptr && region->range.pointer() == pointer && region->physical == nullptr,
          "what is freed is not an allocation of the context");
  require(!is_in_use(region->range), "memory is freed under a pending command");
  drop(*region);
}

void get_properties(ze_context_handle_t context, const void* pointer,
                    ze_memory_allocation_properties_t* result, ze_device_handle_t* device) {
  auto& properties = typed(result, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
  const Region* region = find_region(context, pointer);
  properties.type = region == nullptr ? ZE_MEMORY_TYPE_UNKNOWN : region->type;
  if (region == nullptr) return;
  properties.id = region->id;
  properties.pageSize = region->type == ZE_MEMORY_TYPE_HOST ? host_page() : kSmallPage;
  if (device != nullptr) *device = state().devices.handle_of(region->device);
}

void get_range(ze_context_handle_t context, const void* pointer, void** base, std::size_t* size) {
  const Region* region = find_region(context, pointer);
  if (region == nullptr) refuse(ZE_RESULT_ERROR_UNKNOWN, "the driver does not know the memory");
  if (base != nullptr) *base = region->range.pointer();
  if (size != nullptr) *size = region->range.size;
}

}  // namespace

Range map_anonymous(std::size_t size, std::size_t alignment, int protection, const void* hint) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (hint != nullptr) {
    void* start = mmap(const_cast<void*>(hint), size, protection, kFlags, -1, 0);
    if (start == hint) return Range::of(start, size);
    if (start != MAP_FAILED) munmap(start, size);
  }
  const std::size_t padded = round_up(size, host_page()) + alignment;
  void* start = padded < size ? MAP_FAILED : mmap(nullptr, padded, protection, kFlags, -1, 0);
  if (start == MAP_FAILED) return {};
  const Range whole = Range::of(start, padded);
  const Range kept = {round_up(whole.begin, alignment), padded - alignment};
  if (kept.begin != whole.begin) munmap(start, kept.begin - whole.begin);
  munmap(reinterpret_cast<void*>(kept.end()), whole.end() - kept.end());
  return {kept.begin, size};
}

void drop_allocations_of(const Context& context) {
  for (auto next = state().regions.begin(); next != state().regions.end();) {
    const Region& region = (next++)->second;
    if (region.context == &context) drop(region);
  }
}

}  // namespace streampool::test::ze

namespace ze = streampool::test::ze;

ze_result_t zeGetMemProcAddrTable(ze_api_version_t, ze_mem_dditable_t* table) {
  table->pfnAllocDevice = ze::kEntry<ze::allocate_device, "zeMemAllocDevice">;
  table->pfnAllocHost = ze::kEntry<ze::allocate_host, "zeMemAllocHost">;
  table->pfnAllocShared = ze::kEntry<ze::allocate_shared, "zeMemAllocShared">;
  table->pfnFree = ze::kEntry<ze::free_memory, "zeMemFree">;
  table->pfnGetAllocProperties = ze::kEntry<ze::get_properties, "zeMemGetAllocProperties">;
  table->pfnGetAddressRange = ze::kEntry<ze::get_range, "zeMemGetAddressRange">;
  return ZE_RESULT_SUCCESS;
}
