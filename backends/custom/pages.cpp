#include "backends/custom/pages.hpp"

#include <fmt/core.h>

#include <bit>
#include <string_view>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"

namespace streampool::custom {
namespace {

using engine::Access;
using engine::Address;
using engine::Extent;
using engine::Failure;
using engine::PageHandle;

static_assert(static_cast<int>(Access::kRead) == 1 && static_cast<int>(Access::kReadWrite) == 2);

void* start_of(Extent extent) { return std::bit_cast<void*>(extent.address); }

[[noreturn]] void reject(Address address, std::string_view cause) {
  throw Failure(Failure::Cause::kInvalidArgument,
                fmt::format("the range at {:#x} is {}", address, cause));
}

}  // namespace

std::optional<Address> Pages::reserve(std::size_t size, std::size_t alignment, Address /*hint*/) {
  void* address = nullptr;
  STREAMPOOL_CALL_BACK(callbacks_, reserve, size, alignment, &address);
  if (address == nullptr) return std::nullopt;
  engine::ScopeGuard reserving([&] { STREAMPOOL_CALL_BACK(callbacks_, unreserve, address, size); });
  const Extent given{std::bit_cast<Address>(address), size};
  callbacks_.check_addresses("reserve", given, alignment);
  const std::lock_guard lock(mutex_);
  reservations_[given.end()] = {given.address};
  reserving.dismiss();
  return given.address;
}

void Pages::unreserve(Extent reservation) {
  const std::lock_guard lock(mutex_);
  STREAMPOOL_CALL_BACK(callbacks_, unreserve, start_of(reservation), reservation.size);
  reservations_.erase(reservation.end());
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
  if (offset != 0) throw Failure(Failure::Cause::kUnsupported, "pages are mapped only whole");
  const std::lock_guard lock(mutex_);
  const auto reservation = reservations_.lower_bound(where.end());
  if (reservation == reservations_.end() || reservation->second.start > where.address) {
    reject(where.address, "not reserved on this device");
  }
  const auto next = mappings_.upper_bound(where.address);
  if (next != mappings_.end() && next->second.start < where.end()) {
    reject(where.address, "mapped already");
  }
  // Made first, so that nothing can throw once the mapping exists.
  Ranges entry{{where.end(), {where.address}}};
  STREAMPOOL_CALL_BACK(callbacks_, map, start_of(where), where.size, std::bit_cast<void*>(page));
  mappings_.merge(entry);
  return true;
}

Pages::Ranges::iterator Pages::first_mapping_of(Extent mappings) {
  const auto first = mappings_.upper_bound(mappings.address);
  Address covered = mappings.address;
  for (auto next = first; covered != mappings.end(); covered = (next++)->first) {
    if (next == mappings_.end() || next->second.start != covered) {
      reject(mappings.address, "not whole mappings of this device");
    }
  }
  return first;
}

void Pages::unmap(Extent mappings) {
  const std::lock_guard lock(mutex_);
  const auto first = first_mapping_of(mappings);
  const auto last = mappings_.upper_bound(mappings.end());
  for (auto next = first; next != last; ++next) {
    if (next->second.is_unmapped) continue;
    const Extent one{next->second.start, next->first - next->second.start};
    STREAMPOOL_CALL_BACK(callbacks_, unmap, start_of(one), one.size);
    next->second.is_unmapped = true;
  }
  mappings_.erase(first, last);
}

bool Pages::set_access(Extent mappings, Access access) {
  const std::lock_guard lock(mutex_);
  auto next = first_mapping_of(mappings);
  STREAMPOOL_CALL_BACK(callbacks_, set_access, start_of(mappings), mappings.size,
                       static_cast<int>(access));
  for (; next != mappings_.end() && next->first <= mappings.end(); ++next) {
    next->second.access = access;
  }
  return true;
}

Access Pages::access(Address address) {
  const std::lock_guard lock(mutex_);
  const auto found = mappings_.upper_bound(address);
  return found != mappings_.end() && found->second.start <= address ? found->second.access
                                                                    : Access::kNone;
}

}  // namespace streampool::custom
