// Searches by range in a std::map of extents that do not overlap, keyed by their start addresses.
// A value is a size, has a `size`, or has a `size_of` of its own.
#pragma once

#include <cstddef>
#include <optional>
#include <ranges>

#include "backends/failures.hpp"
#include "pool/base/address_map.hpp"

namespace streampool::extent_map {

inline std::size_t size_of(std::size_t size) { return size; }
std::size_t size_of(const auto& value) { return value.size; }

/// The entry that holds `address`, or the end.
auto find(auto& map, engine::Address address) {
  return engine::find_containing(map, address, [](const auto& value) { return size_of(value); });
}

bool overlaps(const auto& map, engine::Extent extent) {
  const auto last = engine::at_or_before(map, extent.end() - 1);
  return last != map.end() && last->first + size_of(last->second) > extent.address;
}

/// The whole, adjacent entries that make up `span`, if there are such.
auto find_run(auto& map, engine::Extent span) {
  const auto first = map.find(span.address);
  auto last = first;
  engine::Address reached = span.address;
  for (; last != map.end() && last->first == reached && reached < span.end(); ++last) {
    reached += size_of(last->second);
  }
  return reached == span.end() ? std::optional(std::ranges::subrange(first, last)) : std::nullopt;
}

/// Like `find_run`, but throws kInvalidArgument.
auto whole_mappings(auto& mappings, engine::Extent span) {
  if (const auto run = find_run(mappings, span)) return *run;
  throw_invalid("{} bytes at {:#x} are not whole, adjacent mappings", span.size, span.address);
}

}  // namespace streampool::extent_map
