#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>

#include "backends/sim/memory.hpp"

namespace streampool::engine {

/// The contents of a simulated device's physical memory, as work running on it would see them. It
/// knows nothing of stamps or epochs. Work on addresses that are no longer mapped throws.
class Oracle {
 public:
  using Tag = std::uint64_t;

  explicit Oracle(sim::Memory& memory) : memory_(memory) {}

  void fill(Extent addresses, Tag tag) {
    for (const Extent part : memory_.physical(addresses)) {
      const Tag after = at(part.end())->second;
      tags_.erase(tags_.lower_bound(part.address), tags_.lower_bound(part.end()));
      tags_[part.address] = tag;
      tags_[part.end()] = after;
    }
  }

  bool holds(Extent addresses, Tag tag) {
    return std::ranges::all_of(memory_.physical(addresses), [&](Extent part) {
      return std::all_of(at(part.address), tags_.lower_bound(part.end()),
                         [&](const auto& stretch) { return stretch.second == tag; });
    });
  }

 private:
  std::map<Address, Tag>::iterator at(Address position) {
    return std::prev(tags_.upper_bound(position));
  }

  sim::Memory& memory_;
  /// Each tag reaches from its position to the next.
  std::map<Address, Tag> tags_{{0, 0}};
};

}  // namespace streampool::engine
