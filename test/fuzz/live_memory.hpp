// The memory that a program holds on the simulated device, by address and by physical byte.
#pragma once

#include <algorithm>
#include <vector>

#include "backends/sim/address_space.hpp"
#include "test/fuzz/targets.hpp"

namespace streampool::fuzz {

/// The simulated driver throws if any of it is not mapped.
inline std::vector<engine::Extent> physical_parts(engine::Extent memory) {
  if (sim::AddressSpace::is_outside(memory)) return {memory};
  std::vector<engine::Extent> parts;
  for (const auto& mapping : sim::AddressSpace::instance().mappings_under(memory)) {
    const engine::Address start = std::max(memory.address, mapping.where.address);
    parts.push_back({static_cast<engine::Address>(mapping.page) + (start - mapping.where.address),
                     std::min(memory.end(), mapping.where.end()) - start});
  }
  return parts;
}

inline void check_disjoint(std::vector<engine::Extent> extents, std::string_view property) {
  std::ranges::sort(extents, {}, &engine::Extent::address);
  const auto overlap = [](engine::Extent one, engine::Extent next) { return one.overlaps(next); };
  require(std::ranges::adjacent_find(extents, overlap) == extents.end(), property);
}

}  // namespace streampool::fuzz
