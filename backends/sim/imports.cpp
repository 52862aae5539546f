#include "backends/sim/imports.hpp"

#include "backends/extent_map.hpp"
#include "backends/sim/address_space.hpp"

namespace streampool::sim {

bool Imports::import_range(Extent range) {
  require(range.end() > range.address && range.address % granularity() == 0 &&
              range.size % granularity() == 0,
          "an imported range is made of whole pages");
  if (!AddressSpace::is_outside(range)) return false;
  const LockGuard lock(mutex_);
  require(!extent_map::overlaps(sizes_, range), "the range overlaps one that is imported");
  sizes_.emplace(range.address, range.size);
  return true;
}

void Imports::release_range(Extent range) {
  // Asked outside the lock, since tasks run under the scheduler's and may come here.
  const bool is_in_use = scheduler_.has_pending_use(range);
  const LockGuard lock(mutex_);
  const auto found = sizes_.find(range.address);
  require(found != sizes_.end() && found->second == range.size,
          "only a whole imported range can be released");
  require(!is_in_use, "a pending command uses the imported range");
  sizes_.erase(found);
}

std::vector<Extent> Imports::ranges() {
  const LockGuard lock(mutex_);
  std::vector<Extent> ranges;
  ranges.reserve(sizes_.size());
  for (const auto& [address, size] : sizes_) ranges.push_back({address, size});
  return ranges;
}

}  // namespace streampool::sim
