#include "pool/heap/region_map.hpp"
#include "pool/base/mutex.hpp"

#include <iterator>
#include <map>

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

  /// The first that ends above `address`.
  auto first_after(Address address) SP_REQUIRES_SHARED(mutex) {
    const auto above = by_start.upper_bound(address);
    if (above == by_start.begin()) return above;
    const auto below = std::prev(above);
    return address - below->first < below->second.size ? below : above;
  }
};

Regions& regions() { return one_per_process<Regions>(); }

}  // namespace

void RegionMap::add(Extent extent, Owner& owner) {
  Regions& all = regions();
  const LockGuard lock(all.mutex);
  all.by_start.erase(all.first_after(extent.address), all.by_start.lower_bound(extent.end()));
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
  const auto found = all.first_after(address);
  if (found == all.by_start.end() || found->first > address) return std::nullopt;
  const auto [size, owner] = found->second;
  return Region{{found->first, size}, owner, owner->weak_from_this().lock()};
}

}  // namespace streampool::engine
