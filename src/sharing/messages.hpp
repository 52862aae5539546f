// A connection to an exporter carries one request and its reply, so neither side keeps any state.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/provider/sharing.hpp"
#include "src/sharing/ticket.hpp"

namespace streampool::sharing {

/// The most descriptors that one export or import holds at a time.
inline constexpr std::size_t kBatchSize = 32;

/// Where a block lies, by the exporter's addresses.
struct Layout {
  engine::Extent block;
  /// The whole pages under the block, or its segment.
  engine::Extent span;
  /// The pages' generation. 0 for a segment, which has a handle instead.
  std::uint64_t generation = 0;
  engine::LegacyHandle handle{};

  [[nodiscard]] bool is_segment() const { return generation == 0; }
};

struct Request {
  static constexpr std::uint64_t kNoPages = UINT64_MAX;

  Ticket ticket;
  /// The offset in the span from which pages are wanted.
  std::uint64_t offset = kNoPages;
};

struct Reply {
  enum class Status : std::uint64_t { kOk, kFreed, kEnded, kFailed };
  struct Page {
    std::uint64_t size = 0;
    std::uint64_t position = 0;
  };

  Status status = Status::kOk;
  Layout layout;
  /// One is filled in for each descriptor sent.
  std::array<Page, kBatchSize> pages{};
  /// With kFailed. It ends in NUL.
  std::array<char, 256> cause{};
};

struct Answer {
  Reply reply;
  std::vector<engine::UniqueFd> files;
};

}  // namespace streampool::sharing
