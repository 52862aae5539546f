// None of these calls needs a context, waits for work or minds a capture.
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "test/cuda_stand_in/driver/address_space.hpp"
#include "test/cuda_stand_in/driver/handles.hpp"

namespace streampool::stand_in {
namespace {

struct Physical {
  std::shared_ptr<Storage> storage;
  CUmemAllocationProp properties{};
  int references = 1;
};

using Physicals = Handles<CUmemGenericAllocationHandle, Physical>;

int device_at(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  return valid_device(location.id);
}

bool is_host(const CUmemLocation& location) {
  if (location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA) return false;
  require(posed_version() >= 12020 && location.id == 0);
  return true;
}

int device_of(const CUmemAllocationProp* properties) {
  require(properties != nullptr && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
  const unsigned known = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR |
                         (posed_version() >= 12030 ? CU_MEM_HANDLE_TYPE_FABRIC : 0);
  require((properties->requestedHandleTypes & ~known) == 0, CUDA_ERROR_NOT_SUPPORTED);
  return device_at(properties->location);
}

void get_granularity(std::size_t* bytes, const CUmemAllocationProp* properties,
                     CUmemAllocationGranularity_flags which) {
  device_of(properties);
  require(which <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  out(bytes) = kGranule;
}

void reserve(CUdeviceptr* address, std::size_t size, std::size_t alignment, CUdeviceptr hint,
             unsigned long long flags) {
  require(address != nullptr && flags == 0 && std::popcount(alignment) <= 1);
  require(size != 0 && size % kGranule == 0 && hint % kGranule == 0);
  auto range = std::make_unique<Reservation>(size, std::max(alignment, kGranule), hint);
  *address = range->base();
  reservations().emplace(*address, std::move(range));
}

void unreserve(CUdeviceptr address, std::size_t size) {
  const auto found = reservations().find(address);
  require(found != reservations().end() && found->second->size() == size);
  require(find_overlap(address, size) == nullptr);
  reservations().erase(found);
}

void create(CUmemGenericAllocationHandle* handle, std::size_t size,
            const CUmemAllocationProp* properties, unsigned long long flags) {
  const bool is_on_host = properties != nullptr && is_host(properties->location);
  const std::optional<int> device =
      is_on_host ? std::nullopt : std::optional(device_of(properties));
  require(handle != nullptr && flags == 0 && size != 0 && size % kGranule == 0);
  // As on a machine with no IMEX channel.
  require((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) == 0,
          CUDA_ERROR_NOT_PERMITTED);
  *handle = Physicals::add(
      std::make_shared<Physical>(Physical{std::make_shared<Storage>(size, device), *properties}));
}

void release(CUmemGenericAllocationHandle handle) {
  if (--Physicals::get(handle, CUDA_ERROR_INVALID_VALUE)->references == 0)
    Physicals::remove(handle);
}

void retain(CUmemGenericAllocationHandle* handle, void* address) {
  const Region* const mapping = find_region(reinterpret_cast<Address>(address));
  require(handle != nullptr && mapping != nullptr && mapping->kind == Kind::kMapped);
  ++Physicals::get(mapping->handle, CUDA_ERROR_INVALID_VALUE)->references;
  *handle = mapping->handle;
}

void get_properties(CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  out(properties) = Physicals::get(handle, CUDA_ERROR_INVALID_VALUE)->properties;
}

/// The descriptor's file holds the memory's Place, or nothing if it has none.
void export_handle(void* descriptor, CUmemGenericAllocationHandle handle,
                   CUmemAllocationHandleType type, unsigned long long flags) {
  require(descriptor != nullptr && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const auto physical = Physicals::get(handle, CUDA_ERROR_INVALID_VALUE);
  require(physical->properties.requestedHandleTypes == type);
  const int file = memfd_create("cuda_stand_in", MFD_CLOEXEC);
  require(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  *static_cast<int*>(descriptor) = file;
  if (const std::optional<Place> place = physical->storage->share()) {
    require(write(file, &*place, sizeof(Place)) == sizeof(Place), CUDA_ERROR_OPERATING_SYSTEM);
  }
}

void import_handle(CUmemGenericAllocationHandle* handle, void* descriptor,
                   CUmemAllocationHandleType type) {
  require(handle != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const auto file = static_cast<int>(reinterpret_cast<std::intptr_t>(descriptor));
  Place place;
  require(pread(file, &place, sizeof(place), 0) == sizeof(place));
  const CUmemAllocationProp properties{
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, machine_ordinal(place.device)}};
  *handle = Physicals::add(
      std::make_shared<Physical>(Physical{std::make_shared<Storage>(place), properties}));
}

void map(CUdeviceptr address, std::size_t size, std::size_t offset,
         CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const auto physical = Physicals::get(handle, CUDA_ERROR_INVALID_VALUE);
  require(flags == 0 && size != 0 && (address | size | offset) % kGranule == 0);
  const Reservation* const range = find_reservation(address);
  require(range != nullptr && size <= range->base() + range->size() - address);
  require(offset == 0 && size == physical->storage->size(), CUDA_ERROR_NOT_SUPPORTED);
  require(find_overlap(address, size) == nullptr);
  add_region({.kind = Kind::kMapped,
              .base = address,
              .size = size,
              .device = physical->properties.location.id,
              .storage = physical->storage,
              .handle = handle,
              .is_rdma_capable = physical->properties.allocFlags.gpuDirectRDMACapable != 0});
}

/// Refuses anything but whole mappings with no gap between them.
std::vector<Region*> whole_mappings(Address address, std::size_t size) {
  require(size != 0);
  std::vector<Region*> mappings;
  for (std::size_t done = 0; done < size; done += mappings.back()->size) {
    Region* const next = find_region(address + done);
    require(next != nullptr && next->kind == Kind::kMapped && next->base == address + done &&
            next->size <= size - done);
    mappings.push_back(next);
  }
  return mappings;
}

void unmap(CUdeviceptr address, std::size_t size) {
  for (const Region* mapping : whole_mappings(address, size)) {
    regions().erase(Address{mapping->base});
  }
}

void set_access(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* wishes,
                std::size_t count) {
  require(wishes != nullptr && count != 0);
  for (const CUmemAccessDesc& wish : std::span(wishes, count)) {
    if (!is_host(wish.location)) device_at(wish.location);
    require(wish.flags == CU_MEM_ACCESS_FLAGS_PROT_NONE ||
            wish.flags == CU_MEM_ACCESS_FLAGS_PROT_READ ||
            wish.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  }
  for (Region* mapping : whole_mappings(address, size)) {
    for (const CUmemAccessDesc& wish : std::span(wishes, count)) {
      if (is_host(wish.location)) {
        const auto physical = Physicals::get(mapping->handle, CUDA_ERROR_INVALID_VALUE);
        require(is_host(physical->properties.location), CUDA_ERROR_NOT_SUPPORTED);
      } else {
        mapping->access[wish.location.id] = wish.flags;
      }
    }
  }
}

void get_access(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  const Region* const mapping = find_region(address);
  require(location != nullptr && mapping != nullptr && mapping->kind == Kind::kMapped);
  out(flags) = mapping->access[device_at(*location)];
}

const Exports exports{
    STAND_IN_EXPORT(cuMemGetAllocationGranularity, 10020, get_granularity),
    STAND_IN_EXPORT(cuMemAddressReserve, 10020, reserve),
    STAND_IN_EXPORT(cuMemAddressFree, 10020, unreserve),
    STAND_IN_EXPORT(cuMemCreate, 10020, create),
    STAND_IN_EXPORT(cuMemRelease, 10020, release),
    STAND_IN_EXPORT(cuMemExportToShareableHandle, 10020, export_handle),
    STAND_IN_EXPORT(cuMemImportFromShareableHandle, 10020, import_handle),
    STAND_IN_EXPORT(cuMemRetainAllocationHandle, 11000, retain),
    STAND_IN_EXPORT(cuMemGetAllocationPropertiesFromHandle, 10020, get_properties),
    STAND_IN_EXPORT(cuMemMap, 10020, map),
    STAND_IN_EXPORT(cuMemUnmap, 10020, unmap),
    STAND_IN_EXPORT(cuMemSetAccess, 10020, set_access),
    STAND_IN_EXPORT(cuMemGetAccess, 10020, get_access),
};

}  // namespace
}  // namespace streampool::stand_in
