// Searches in a std::map of extents that do not overlap, keyed by their start addresses.
#pragma once

#include <iterator>

#include "pool/base/units.hpp"

namespace streampool::engine {

/// The entry that starts last at or before `address`, or the end.
template <typename Map>
auto at_or_before(Map& map, Address address) {
  const auto above = map.upper_bound(address);
  return above == map.begin() ? map.end() : std::prev(above);
}

/// The entry that holds `address`, or the end. `size_of` takes an entry's value.
template <typename Map, typename SizeOf>
auto find_containing(Map& map, Address address, SizeOf size_of) {
  const auto found = at_or_before(map, address);
  return found != map.end() && address - found->first < size_of(found->second) ? found : map.end();
}

}  // namespace streampool::engine
