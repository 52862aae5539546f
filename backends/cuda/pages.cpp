#include "backends/cuda/pages.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "pool/failure.hpp"

namespace streampool::cuda {
namespace {

using engine::Access;
using engine::Address;
using engine::Extent;
using engine::Failure;
using engine::PageHandle;

CUmemAccess_flags to_flags(Access access) {
  switch (access) {
    case Access::kRead:
      return CU_MEM_ACCESS_FLAGS_PROT_READ;
    case Access::kReadWrite:
      return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    case Access::kNone:
      break;
  }
  return CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

CUmemGenericAllocationHandle to_native(PageHandle page) {
  return static_cast<CUmemGenericAllocationHandle>(page);
}

}  // namespace

Pages::Pages(const Context& context)
    : context_(context),
      driver_(context.driver()),
      device_bytes_(context.device_bytes()),
      exportable_(
          context.supports(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)),
      granularity_(query_granularity(CU_MEM_ALLOC_GRANULARITY_MINIMUM)),
      recommended_granularity_(query_granularity(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)) {}

CUmemLocation Pages::location() const {
  return {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = context_.ordinal()};
}

CUmemAllocationProp Pages::properties(bool exportable) const {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
          .requestedHandleTypes =
              exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
          .location = location()};
}

// Suits both sorts of page, since `create` may fall back from one to the other.
std::size_t Pages::query_granularity(CUmemAllocationGranularity_flags which) {
  const auto query = [&](bool exportable, std::size_t& bytes) {
    const CUmemAllocationProp wanted = properties(exportable);
    return context_.run_relaxed(
        [&] { return driver_.mem_get_allocation_granularity(&bytes, &wanted, which); });
  };
  std::size_t plain = 0;
  driver_.check(query(false, plain), "cuMemGetAllocationGranularity");
  std::size_t exported = 0;
  if (exportable_ && query(true, exported) != CUDA_SUCCESS) {
    exportable_ = false;
    return plain;
  }
  return std::max(plain, exported);
}

std::optional<Address> Pages::reserve(std::size_t size, std::size_t alignment, Address hint) {
  if (size > engine::kMaxRequest) {
    return std::nullopt;
  }
  CUdeviceptr address = 0;
  const CUresult result = context_.run_relaxed([&] {
    return driver_.mem_address_reserve(&address, size, std::max(alignment, granularity_), hint, 0);
  });
  // A range that is too large may be reported as any of these.
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE ||
      result == CUDA_ERROR_NOT_SUPPORTED) {
    return std::nullopt;
  }
  driver_.check(result, "cuMemAddressReserve");
  return address;
}

void Pages::unreserve(Extent reservation) {
  const CUresult result = context_.run_relaxed(
      [&] { return driver_.mem_address_free(reservation.address, reservation.size); });
  driver_.check_unless_shut_down(result, "cuMemAddressFree");
}

std::optional<PageHandle> Pages::create(std::size_t size) {
  if (size > device_bytes_) {
    return std::nullopt;
  }
  CUmemGenericAllocationHandle handle = 0;
  const auto attempt = [&](bool exportable) {
    const CUmemAllocationProp wanted = properties(exportable);
    return context_.run_relaxed([&] { return driver_.mem_create(&handle, size, &wanted, 0); });
  };
  const bool exportable = exportable_;
  CUresult result = attempt(exportable);
  // A container or a hypervisor may forbid what the device says that it supports.
  if (exportable && result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY) {
    result = attempt(false);
    if (result == CUDA_SUCCESS) {
      exportable_ = false;
    }
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return std::nullopt;
  }
  driver_.check(result, "cuMemCreate");
  return PageHandle{handle};
}

void Pages::destroy(PageHandle page) {
  driver_.check_unless_shut_down(
      context_.run_relaxed([&] { return driver_.mem_release(to_native(page)); }), "cuMemRelease");
}

bool Pages::map(Extent where, PageHandle page, std::size_t offset) {
  if (offset != 0) {
    throw Failure(Failure::Cause::kUnsupported, "CUDA maps a page only whole, from offset 0");
  }
  // Made first, so that nothing can throw once the mapping exists.
  Mappings entry{{where.address, {where.size}}};
  const CUresult result = context_.run_relaxed(
      [&] { return driver_.mem_map(where.address, where.size, 0, to_native(page), 0); });
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return false;
  }
  driver_.check(result, "cuMemMap");
  const std::lock_guard lock(mutex_);
  mappings_.merge(entry);
  return true;
}

Pages::Mappings Pages::take_mappings(Extent span) {
  const std::lock_guard lock(mutex_);
  auto first = mappings_.find(span.address);
  auto last = first;
  Address reached = span.address;
  for (; last != mappings_.end() && last->first == reached && reached < span.end(); ++last) {
    reached += last->second.size;
  }
  if (reached != span.end()) {
    throw Failure(
        Failure::Cause::kInvalidArgument,
        fmt::format("{} bytes at {:#x} are not whole, adjacent mappings", span.size, span.address));
  }
  Mappings taken;
  while (first != last) {
    taken.insert(mappings_.extract(first++));
  }
  return taken;
}

void Pages::unmap(Extent mappings) {
  Mappings taken = take_mappings(mappings);
  const CUresult result = context_.run_relaxed([&] {
    for (auto& [address, mapped] : taken) {
      const CUresult step =
          mapped.is_unmapped ? CUDA_SUCCESS : driver_.mem_unmap(address, mapped.size);
      if (step != CUDA_SUCCESS) return step;
      mapped.is_unmapped = true;
    }
    return CUDA_SUCCESS;
  });
  if (result != CUDA_SUCCESS) {
    const std::lock_guard lock(mutex_);
    mappings_.merge(taken);
  }
  driver_.check_unless_shut_down(result, "cuMemUnmap");
}

bool Pages::set_access(Extent mappings, Access access) {
  const CUmemAccessDesc wanted{.location = location(), .flags = to_flags(access)};
  const CUresult result = context_.run_relaxed(
      [&] { return driver_.mem_set_access(mappings.address, mappings.size, &wanted, 1); });
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return false;
  }
  if (result == CUDA_ERROR_INVALID_DEVICE) {
    throw Failure(Failure::Cause::kUnsupported,
                  fmt::format("CUDA device {} has no peer access to the memory at {:#x}",
                              context_.ordinal(), mappings.address));
  }
  driver_.check(result, "cuMemSetAccess");
  return true;
}

Access Pages::access(Address address) {
  const CUmemLocation here = location();
  unsigned long long flags = 0;
  driver_.check(
      context_.run_relaxed([&] { return driver_.mem_get_access(&flags, &here, address); }),
      "cuMemGetAccess");
  switch (flags) {
    case CU_MEM_ACCESS_FLAGS_PROT_READWRITE:
      return Access::kReadWrite;
    case CU_MEM_ACCESS_FLAGS_PROT_READ:
      return Access::kRead;
    default:
      return Access::kNone;
  }
}

}  // namespace streampool::cuda
