#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "pool/base/units.hpp"
#include "pool/order/timeline.hpp"
#include "pool/policy/request.hpp"

namespace streampool::engine {

/// A run of addresses in the heap. Ownership and fences belong to ranges, whatever address a block
/// uses to reach them.
struct Range {
  enum class State : std::uint8_t {
    kFree,
    kTaken,
    kGap,  ///< Addresses with no memory behind them.
  };

  Address address = 0;
  std::size_t size = 0;
  /// The ranges that touch this one; null at a region's ends.
  Range* below = nullptr;
  Range* above = nullptr;
  /// A free range's or a gap's place in a list. In a taken range, `next` is the taker's to use.
  Range* previous = nullptr;
  Range* next = nullptr;
  /// Work that may still touch a free range.
  Fence fence;
  State state = State::kGap;
  /// Its region's.
  Zone zone = Zone::kMain;
  std::uint16_t bin = 0;
  /// Which of the heap's address indexes it is in when free, from 1; or 0 for none.
  std::uint32_t region = 0;

  [[nodiscard]] Address end() const { return address + size; }
  /// For breaking ties, in an order that does not depend on where the driver put each zone.
  [[nodiscard]] std::pair<Zone, Address> position() const { return {zone, address}; }
  [[nodiscard]] Extent extent() const { return {address, size}; }
};

}  // namespace streampool::engine
