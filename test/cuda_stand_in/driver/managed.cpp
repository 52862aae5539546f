// Advice and prefetches are checked and remembered. No bytes move.
#include <algorithm>
#include <span>

#include "test/cuda_stand_in/driver/address_space.hpp"
#include "test/cuda_stand_in/driver/capture.hpp"
#include "test/cuda_stand_in/driver/stream.hpp"

namespace streampool::stand_in {
namespace {

std::span<Advice> pages_of(Address address, std::size_t size) {
  Region* const region = find_region(address);
  require(region != nullptr && region->kind == Kind::kManaged);
  require(size != 0 && size <= region->end() - address);
  const auto page = [&](Address at) { return at / kHostPage - region->base / kHostPage; };
  region->advice.resize(page(region->end() - 1) + 1);
  return std::span(region->advice)
      .subspan(page(address), page(address + size - 1) - page(address) + 1);
}

std::int8_t valid_processor(CUdevice device) {
  return static_cast<std::int8_t>(device == CU_DEVICE_CPU ? device : valid_device(device));
}

CUdevice processor_at(CUmemLocation location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return valid_device(location.id);
  require(location.type == CU_MEM_LOCATION_TYPE_HOST ||
          location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA ||
          location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
  return CU_DEVICE_CPU;
}

void apply(CUmem_advise advice, CUdevice device, Advice& page) {
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY:
    case CU_MEM_ADVISE_UNSET_READ_MOSTLY:
      page.is_read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
      return;
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
      page.preferred = valid_processor(device);
      return;
    case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
      page.preferred = CU_DEVICE_INVALID;
      return;
    case CU_MEM_ADVISE_SET_ACCESSED_BY:
    case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
      page.is_accessed_by[valid_processor(device) + 1] = advice == CU_MEM_ADVISE_SET_ACCESSED_BY;
      return;
  }
  throw Refusal{CUDA_ERROR_INVALID_VALUE};
}

void advise(CUdeviceptr address, std::size_t size, CUmem_advise advice, CUdevice device) {
  current_context();
  for (Advice& page : pages_of(address, size)) apply(advice, device, page);
}

void advise_location(CUdeviceptr address, std::size_t size, CUmem_advise advice,
                     CUmemLocation location) {
  const bool is_ignored = advice == CU_MEM_ADVISE_SET_READ_MOSTLY ||
                          advice == CU_MEM_ADVISE_UNSET_READ_MOSTLY ||
                          advice == CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION;
  advise(address, size, advice, is_ignored ? CU_DEVICE_INVALID : processor_at(location));
}

void prefetch(CUdeviceptr address, std::size_t size, CUdevice device, CUstream handle) {
  const auto stream = find_stream(handle);
  forbid_capture_on(*stream);
  const std::int8_t target = valid_processor(device);
  const std::span<Advice> pages = pages_of(address, size);
  enqueue(*stream, {});
  for (Advice& page : pages) page.last_prefetch = target;
}

void prefetch_to_location(CUdeviceptr address, std::size_t size, CUmemLocation location,
                          unsigned flags, CUstream handle) {
  require(flags == 0);
  prefetch(address, size, processor_at(location), handle);
}

template <typename Value>
int common_value(std::span<const Advice> pages, Value Advice::*field, int if_mixed) {
  const auto agrees = [&](const Advice& page) { return page.*field == pages.front().*field; };
  return std::ranges::all_of(pages, agrees) ? static_cast<int>(pages.front().*field) : if_mixed;
}

void list_accessors(std::span<const Advice> pages, std::span<int> list) {
  std::ranges::fill(list, CU_DEVICE_INVALID);
  auto next = list.begin();
  for (int device = CU_DEVICE_CPU; device < kDeviceCount && next != list.end(); ++device) {
    const auto accesses = [&](const Advice& page) { return page.is_accessed_by[device + 1]; };
    if (std::ranges::all_of(pages, accesses)) *next++ = device;
  }
}

void get_attribute(void* data, std::size_t data_size, CUmem_range_attribute attribute,
                   CUdeviceptr address, std::size_t size) {
  current_context();
  const std::span<const Advice> pages = pages_of(address, size);
  require(data != nullptr && data_size != 0 && data_size % sizeof(int) == 0);
  const std::span values(static_cast<int*>(data), data_size / sizeof(int));
  if (attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY) return list_accessors(pages, values);
  require(values.size() == 1);
  if (attribute == CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY) {
    values[0] = common_value(pages, &Advice::is_read_mostly, 0);
  } else if (attribute == CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION) {
    values[0] = common_value(pages, &Advice::preferred, CU_DEVICE_INVALID);
  } else {
    require(attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION);
    values[0] = common_value(pages, &Advice::last_prefetch, CU_DEVICE_INVALID);
  }
}

const Exports exports{
    STAND_IN_EXPORT(cuMemAdvise, 8000, advise),
    STAND_IN_EXPORT(cuMemAdvise, 12020, advise_location),
    STAND_IN_EXPORT(cuMemPrefetchAsync, 8000, prefetch),
    STAND_IN_EXPORT(cuMemPrefetchAsync, 12020, prefetch_to_location),
    STAND_IN_EXPORT(cuMemRangeGetAttribute, 8000, get_attribute),
};

}  // namespace
}  // namespace streampool::stand_in
