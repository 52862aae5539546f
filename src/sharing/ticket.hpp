// What an export's bytes say.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "pool/provider/sharing.hpp"

namespace streampool::sharing {

using Secret = std::array<std::byte, 16>;

Secret make_secret();

/// Where a block lies, by the exporter's addresses.
struct Layout {
  engine::Extent block;
  /// The whole pages under the block, or its segment.
  engine::Extent span;
  /// The pages' generation. 0 for a segment, which has a handle instead.
  std::uint64_t generation = 0;
  engine::LegacyHandle handle{};

  [[nodiscard]] bool is_segment() const { return generation == 0; }

  friend bool operator==(const Layout&, const Layout&) = default;
};

struct Ticket {
  /// Names the exporter's socket, and so is there for every user to see.
  Secret exporter{};
  /// ManagedPool::number.
  std::uint64_t pool = 0;
  Layout layout;
  /// Stands for one life of the block.
  Secret secret{};
  /// A streampool::Backend.
  std::uint64_t backend = 0;
  engine::DeviceUuid device{};

  friend bool operator==(const Ticket&, const Ticket&) = default;
};

std::string encode(const Ticket& ticket);
/// Throws unless `encode` made the bytes.
Ticket decode(std::string_view bytes);

}  // namespace streampool::sharing
