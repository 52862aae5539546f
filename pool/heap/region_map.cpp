#include "pool/heap/region_map.hpp"
#include "pool/base/mutex.hpp"

#include <map>

#include "pool/base/address_map.hpp"
#include "pool/base/fork.hpp"

namespace streampool::engine {
namespace {

constexpr Address kFirstShadow = Address{1} << 62;

struct Entry {
  std::size_t size = 0;
  Owner* owner = nullptr;
};

struct Regions {
  SharedMutex mutex;
  std::map<Address, Entry> by_start SP_GUARDED_BY(mutex);

  auto containing(Address address) SP_REQUIRES_SHARED(mutex) {
    return find_containing(by_start, address, [](const Entry& entry) { return entry.size; });
  }
};

Regions& regions() { return one_per_process<Regions>(); }

}  // namespace

void RegionMap::add(Extent extent, Owner& owner) {
  Regions& all = regions();
  const LockGuard lock(all.mutex);
  auto first = all.containing(extent.address);
  if (first == all.by_start.end()) first = all.by_start.upper_bound(extent.address);
  all.by_start.erase(first, all.by_start.lower_bound(extent.end()));
  all.by_start.emplace(extent.address, Entry{extent.size, &owner});
}

Extent RegionMap::add_shadow(std::size_t size, Owner& owner) {
  Regions& all = regions();
  const LockGuard lock(all.mutex);
  // The lowest that fit, since BlockMap keeps the entries of all that were ever used.
  Extent shadow{kFirstShadow, size};
  for (auto next = all.by_start.lower_bound(kFirstShadow);
       next != all.by_start.end() && next->first < shadow.end(); ++next) {
    shadow.address = round_up(next->first + next->second.size, kMaxAlignment);
  }
  all.by_start.emplace(shadow.address, Entry{size, &owner});
  return shadow;
}

void RegionMap::remove(Address start, const Owner& owner) noexcept {
  Regions& all = regions();
  const LockGuard lock(all.mutex);
  const auto found = all.by_start.find(start);
  if (found != all.by_start.end() && found->second.owner == &owner) all.by_start.erase(found);
}

std::optional<RegionMap::Region> RegionMap::find(Address address) {
  Regions& all = regions();
  const ReaderGuard lock(all.mutex);
  const auto found = all.containing(address);
  if (found == all.by_start.end()) return std::nullopt;
  const auto [size, owner] = found->second;
  return Region{{found->first, size}, owner, owner->weak_from_this().lock()};
}

}  // namespace streampool::engine
