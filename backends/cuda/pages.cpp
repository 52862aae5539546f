#include "backends/cuda/pages.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "backends/extent_map.hpp"
#include "backends/system_memory.hpp"

namespace streampool::cuda {
namespace {

// Both are from CUDA 12.2, and so not in the oldest headers.
constexpr int kHostNumaLocation = 3;
constexpr int kHostNumaIdAttribute = 134;

CUmemAccess_flags to_flags(Access access) {
  if (access == Access::kReadWrite) return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return access == Access::kRead ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

CUmemGenericAllocationHandle to_native(PageHandle page) {
  return static_cast<CUmemGenericAllocationHandle>(page);
}

CUmemAllocationProp pinned_at(CUmemLocation location) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
}

}  // namespace

Pages::Pages(const Context& context)
    : context_(context),
      device_bytes_(context.device_bytes()),
      features_(Features{
          context.supports(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED),
          context.supports(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)}),
      granularity_(query_granularity(CU_MEM_ALLOC_GRANULARITY_MINIMUM)),
      recommended_granularity_(query_granularity(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)) {}

CUmemLocation Pages::location() const {
  return {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = context_.ordinal()};
}

// The node that is nearest to the device. A system with no NUMA has only node 0.
CUmemLocation Pages::host_location() const {
  int node = 0;
  const CUresult result =
      context_.invoke(driver_.device_get_attribute, &node,
                      std::bit_cast<CUdevice_attribute>(kHostNumaIdAttribute), context_.device());
  return {.type = std::bit_cast<CUmemLocationType>(kHostNumaLocation),
          .id = result == CUDA_SUCCESS ? std::max(node, 0) : 0};
}

CUmemAllocationProp Pages::properties(Features features) const {
  CUmemAllocationProp wanted = pinned_at(location());
  if (features.is_exportable) {
    wanted.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  wanted.allocFlags.gpuDirectRDMACapable = features.is_rdma_capable ? 1 : 0;
  return wanted;
}

std::vector<Pages::Features> Pages::candidates() const {
  const Features claimed = features_;
  std::vector<Features> found;
  for (const bool is_exportable : {true, false}) {
    for (const bool is_rdma_capable : {true, false}) {
      if ((claimed.is_exportable || !is_exportable) &&
          (claimed.is_rdma_capable || !is_rdma_capable)) {
        found.push_back({is_exportable, is_rdma_capable});
      }
    }
  }
  return found;
}

// The largest of all the candidates', so that it suits whichever turns out to work.
std::size_t Pages::query_granularity(CUmemAllocationGranularity_flags which) {
  std::size_t largest = 0;
  CUresult result = CUDA_SUCCESS;
  for (const Features features : candidates()) {
    const CUmemAllocationProp wanted = properties(features);
    std::size_t bytes = 0;
    result = context_.invoke(driver_.mem_get_allocation_granularity, &bytes, &wanted, which);
    largest = std::max(largest, result == CUDA_SUCCESS ? bytes : 0);
  }
  // Only the last candidate, which has no features, must succeed.
  driver_.check(result, "cuMemGetAllocationGranularity");
  return largest;
}

// A container or a hypervisor may forbid what the device says that it supports. Under WSL2 some
// drivers make and map a page for RDMA, and fail only when it is given access.
Pages::Outcome Pages::try_page(Features features, Address address) const {
  const CUmemAllocationProp wanted = properties(features);
  const CUmemAccessDesc access{.location = location(), .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  Outcome outcome;
  outcome.result = context_.run_relaxed([&] {
    CUmemGenericAllocationHandle page = 0;
    outcome.call = "cuMemCreate";
    CUresult result = driver_.mem_create(&page, granularity_, &wanted, 0);
    if (result != CUDA_SUCCESS) return result;
    outcome.call = "cuMemMap";
    result = driver_.mem_map(address, granularity_, 0, page, 0);
    if (result == CUDA_SUCCESS) {
      outcome.call = "cuMemSetAccess";
      result = driver_.mem_set_access(address, granularity_, &access, 1);
      driver_.mem_unmap(address, granularity_);
    }
    driver_.mem_release(page);
    return result;
  });
  return outcome;
}

bool Pages::verify_features() {
  if (are_features_verified_) {
    return true;
  }
  const LockGuard lock(verifying_);
  if (are_features_verified_) {
    return true;
  }
  const std::optional<Address> address = reserve(granularity_, granularity_, 0);
  if (!address) {
    return false;
  }
  const ScopeGuard reserving([&] { unreserve({*address, granularity_}); });
  Outcome outcome;
  for (const Features features : candidates()) {
    outcome = try_page(features, *address);
    if (outcome.result == CUDA_ERROR_OUT_OF_MEMORY) {
      return false;
    }
    if (outcome.result == CUDA_SUCCESS) {
      features_ = features;
      are_features_verified_ = true;
      return true;
    }
  }
  driver_.fail(outcome.result, outcome.call);
}

std::optional<Address> Pages::reserve(std::size_t size, std::size_t alignment, Address hint) {
  if (size > engine::kMaxRequest) {
    return std::nullopt;
  }
  CUdeviceptr address = 0;
  const CUresult result = context_.invoke(driver_.mem_address_reserve, &address, size,
                                          std::max(alignment, granularity_), hint, 0);
  // A range that is too large may be reported as any of these.
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE ||
      result == CUDA_ERROR_NOT_SUPPORTED) {
    return std::nullopt;
  }
  driver_.check(result, "cuMemAddressReserve");
  return address;
}

void Pages::unreserve(Extent reservation) {
  const CUresult result =
      context_.invoke(driver_.mem_address_free, reservation.address, reservation.size);
  driver_.check_unless_shut_down(result, "cuMemAddressFree");
}

std::optional<PageHandle> Pages::create(std::size_t size) {
  if (size > device_bytes_ || !verify_features()) {
    return std::nullopt;
  }
  CUmemGenericAllocationHandle handle = 0;
  const CUmemAllocationProp wanted = properties();
  const CUresult result = context_.invoke(driver_.mem_create, &handle, size, &wanted, 0);
  if (!driver_.had_room(result, "cuMemCreate")) return std::nullopt;
  return PageHandle{handle};
}

// The attribute that tells of it is newer than the feature, so the driver is asked for a page.
bool Pages::has_host_pages() {
  if (has_made_host_page_) return true;
  const CUmemAllocationProp wanted = pinned_at(host_location());
  CUmemGenericAllocationHandle trial = 0;
  const CUresult result = context_.invoke(driver_.mem_create, &trial, granularity_, &wanted, 0);
  if (result != CUDA_SUCCESS) return result == CUDA_ERROR_OUT_OF_MEMORY;
  destroy(PageHandle{trial});
  has_made_host_page_ = true;
  return true;
}

std::optional<PageHandle> Pages::create_on_host(std::size_t size) {
  // The kernel would kill the process, where the driver does not refuse.
  if (size > system_memory().free_bytes) return std::nullopt;
  const CUmemAllocationProp wanted = pinned_at(host_location());
  // Made first, so that nothing can throw once the page exists.
  auto entry = std::set{PageHandle{}}.extract(PageHandle{});
  CUmemGenericAllocationHandle handle = 0;
  const CUresult result = context_.invoke(driver_.mem_create, &handle, size, &wanted, 0);
  if (!driver_.had_room(result, "cuMemCreate")) return std::nullopt;
  entry.value() = PageHandle{handle};
  const LockGuard lock(mutex_);
  host_pages_.insert(std::move(entry));
  return PageHandle{handle};
}

void Pages::destroy(PageHandle page) {
  // First, since the driver may give the next page the same handle.
  LockGuard lock(mutex_);
  host_pages_.erase(page);
  lock.unlock();
  driver_.check_unless_shut_down(context_.invoke(driver_.mem_release, to_native(page)),
                                 "cuMemRelease");
}

bool Pages::map(Extent where, PageHandle page, std::size_t offset) {
  if (offset != 0) {
    throw_unsupported("CUDA maps a page only whole, from offset 0");
  }
  // Made first, so that nothing can throw once the mapping exists.
  Mappings entry{{where.address, {where.size}}};
  const CUresult result =
      context_.invoke(driver_.mem_map, where.address, where.size, 0, to_native(page), 0);
  if (!driver_.had_room(result, "cuMemMap")) return false;
  ScopeGuard mapping(
      [&] { std::ignore = context_.invoke(driver_.mem_unmap, where.address, where.size); });
  if (!open_to_host(where, page)) return false;
  mapping.dismiss();
  const LockGuard lock(mutex_);
  mappings_.merge(entry);
  return true;
}

// The driver calls a host page's addresses the host's, and so may have the processor copy them.
bool Pages::open_to_host(Extent where, PageHandle page) {
  LockGuard lock(mutex_);
  if (!host_pages_.contains(page)) return true;
  lock.unlock();
  const CUmemAccessDesc wanted{.location = host_location(),
                               .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return driver_.had_room(
      context_.invoke(driver_.mem_set_access, where.address, where.size, &wanted, 1),
      "cuMemSetAccess");
}

Pages::Mappings Pages::take_mappings(Extent span) {
  const LockGuard lock(mutex_);
  const auto run = extent_map::whole_mappings(mappings_, span);
  Mappings taken;
  for (auto next = run.begin(); next != run.end();) taken.insert(mappings_.extract(next++));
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
    const LockGuard lock(mutex_);
    mappings_.merge(taken);
  }
  driver_.check_unless_shut_down(result, "cuMemUnmap");
}

bool Pages::set_access(Extent mappings, Access access) {
  const CUmemAccessDesc wanted{.location = location(), .flags = to_flags(access)};
  const CUresult result =
      context_.invoke(driver_.mem_set_access, mappings.address, mappings.size, &wanted, 1);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return false;
  }
  if (result == CUDA_ERROR_INVALID_DEVICE) {
    throw_unsupported("CUDA device {} has no peer access to the memory at {:#x}",
                      context_.ordinal(), mappings.address);
  }
  driver_.check(result, "cuMemSetAccess");
  return true;
}

Access Pages::access(Address address) {
  const CUmemLocation here = location();
  unsigned long long flags = 0;
  driver_.check(context_.invoke(driver_.mem_get_access, &flags, &here, address), "cuMemGetAccess");
  if (flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) return Access::kReadWrite;
  return flags == CU_MEM_ACCESS_FLAGS_PROT_READ ? Access::kRead : Access::kNone;
}

}  // namespace streampool::cuda
