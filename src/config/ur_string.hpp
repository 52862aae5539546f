// The string of Unified Runtime's disjoint pool, as in UR_L0_USM_ALLOCATOR:
//   EnableBuffers;MaxPoolSize;kind:MaxPoolableSize,Capacity,SlabMinSize;...
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "streampool/memory_kind.hpp"

namespace streampool::config {

/// An empty field was not given.
struct UrLimits {
  std::optional<std::size_t> max_poolable_size;
  std::optional<std::size_t> capacity;
  std::optional<std::size_t> slab_min_size;
};

inline constexpr std::array kUrKinds{MemoryKind::host, MemoryKind::device, MemoryKind::shared,
                                     MemoryKind::read_only_shared};

struct UrString {
  bool enable_buffers = true;
  std::optional<std::size_t> max_pool_size;
  /// In the order of kUrKinds.
  std::array<UrLimits, kUrKinds.size()> limits;

  /// With Unified Runtime's defaults in the limits that were not given.
  [[nodiscard]] UrString with_defaults() const;
  /// A knob string of the fields that were given.
  [[nodiscard]] std::string to_knobs() const;
};

/// Throws Error, which quotes the bad field, and names `variable` unless that is empty.
UrString parse_ur_string(std::string_view text, std::string_view variable = {});

}  // namespace streampool::config
