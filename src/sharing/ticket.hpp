// What an export's bytes say. All else about the block comes from its exporter, when it is asked.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "pool/provider/sharing.hpp"

namespace streampool::sharing {

using Secret = std::array<std::byte, 16>;

Secret make_secret();

struct BlockKey {
  std::uint64_t pool = 0;
  engine::Address address = 0;

  friend auto operator<=>(const BlockKey&, const BlockKey&) = default;
};

struct Ticket {
  /// Names the exporter's socket, and so is there for every user to see.
  Secret exporter{};
  BlockKey block;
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
