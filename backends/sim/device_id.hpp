#pragma once

#include <compare>
#include <cstdint>

namespace streampool::sim {

/// A device's place in its family. A device has tiles, each with memory of its own, and a tile has
/// slices, which share the tile's memory.
struct DeviceId {
  static constexpr int kWhole = -1;
  static constexpr int kPartCount = 2;

  int ordinal = 0;
  int tile = kWhole;
  int slice = kWhole;

  auto operator<=>(const DeviceId&) const = default;

  [[nodiscard]] int part_count() const { return slice == kWhole ? kPartCount : 0; }
  [[nodiscard]] DeviceId part(int index) const {
    return tile == kWhole ? DeviceId{ordinal, index} : DeviceId{ordinal, tile, index};
  }
  /// Whether `other` is this device or a part of it.
  [[nodiscard]] bool contains(DeviceId other) const {
    return ordinal == other.ordinal && (tile == kWhole || tile == other.tile) &&
           (slice == kWhole || slice == other.slice);
  }

  [[nodiscard]] DeviceId memory_holder() const { return {ordinal, tile}; }
  [[nodiscard]] std::uintptr_t memory_id() const {
    return static_cast<std::uintptr_t>(ordinal) | (static_cast<std::uintptr_t>(tile + 1) << 32);
  }
};

}  // namespace streampool::sim
