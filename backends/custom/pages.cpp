#include "backends/custom/pages.hpp"

#include <bit>
#include <string_view>

#include "backends/extent_map.hpp"

namespace streampool::custom {
namespace {

static_assert(static_cast<int>(Access::kRead) == 1 && static_cast<int>(Access::kReadWrite) == 2);

void* start_of(Extent extent) { return std::bit_cast<void*>(extent.address); }

[[noreturn]] void reject(Address address, std::string_view cause) {
  throw_invalid("the range at {:#x} is {}", address, cause);
}

auto whole_mappings(auto& mappings, Extent span) {
  const auto run = extent_map::find_run(mappings, span);
  if (!run) reject(span.address, "not whole mappings of this device");
  return *run;
}

}  // namespace

std::optional<Address> Pages::reserve(std::size_t size, std::size_t alignment, Address /*hint*/) {
  void* address = nullptr;
  STREAMPOOL_CALL_BACK(callbacks_, reserve, size, alignment, &address);
  if (address == nullptr) return std::nullopt;
  ScopeGuard reserving([&] { STREAMPOOL_CALL_BACK(callbacks_, unreserve, address, size); });
  const Extent given{std::bit_cast<Address>(address), size};
  callbacks_.check_addresses("reserve", given, alignment);
  const LockGuard lock(mutex_);
  reservation_sizes_[given.address] = size;
  reserving.dismiss();
  return given.address;
}

void Pages::unreserve(Extent reservation) {
  const LockGuard lock(mutex_);
  STREAMPOOL_CALL_BACK(callbacks_, unreserve, start_of(reservation), reservation.size);
  reservation_sizes_.erase(reservation.address);
}

std::optional<PageHandle> Pages::create(std::size_t size) {
  void* page = nullptr;
  STREAMPOOL_CALL_BACK(callbacks_, create_page, size, &page);
  return page != nullptr ? std::optional(std::bit_cast<PageHandle>(page)) : std::nullopt;
}

void Pages::destroy(PageHandle page) {
  STREAMPOOL_CALL_BACK(callbacks_, destroy_page, std::bit_cast<void*>(page));
}

bool Pages::map(Extent where, PageHandle page, std::size_t offset) {
  if (offset != 0) throw_unsupported("pages are mapped only whole");
  const LockGuard lock(mutex_);
  const auto reserved = extent_map::find(reservation_sizes_, where.address);
  if (reserved == reservation_sizes_.end() || where.end() > reserved->first + reserved->second) {
    reject(where.address, "not reserved on this device");
  }
  if (extent_map::overlaps(mappings_, where)) reject(where.address, "mapped already");
  // Made first, so that nothing can throw once the mapping exists.
  Mappings entry{{where.address, {where.size}}};
  STREAMPOOL_CALL_BACK(callbacks_, map, start_of(where), where.size, std::bit_cast<void*>(page));
  mappings_.merge(entry);
  return true;
}

void Pages::unmap(Extent mappings) {
  const LockGuard lock(mutex_);
  const auto run = whole_mappings(mappings_, mappings);
  for (auto& [address, mapping] : run) {
    if (mapping.is_unmapped) continue;
    STREAMPOOL_CALL_BACK(callbacks_, unmap, std::bit_cast<void*>(address), mapping.size);
    mapping.is_unmapped = true;
  }
  mappings_.erase(run.begin(), run.end());
}

bool Pages::set_access(Extent mappings, Access access) {
  const LockGuard lock(mutex_);
  const auto run = whole_mappings(mappings_, mappings);
  STREAMPOOL_CALL_BACK(callbacks_, set_access, start_of(mappings), mappings.size,
                       static_cast<int>(access));
  for (auto& [address, mapping] : run) mapping.access = access;
  return true;
}

Access Pages::access(Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(mappings_, address);
  return found != mappings_.end() ? found->second.access : Access::kNone;
}

}  // namespace streampool::custom
