// A connection to an exporter carries one request and its reply, so neither side keeps any state.
// A lease stays open after that: the exporter sends a Recall, and the importer sends it back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/base/unique_fd.hpp"
#include "src/sharing/ticket.hpp"

namespace streampool::sharing {

/// The most descriptors that one export or import holds at a time.
inline constexpr std::size_t kBatchSize = 32;

struct Request {
  static constexpr std::uint64_t kNoPages = UINT64_MAX;
  static constexpr std::uint64_t kLease = UINT64_MAX - 1;

  Ticket ticket;
  /// The offset in the span from which pages are wanted, or one of those two.
  std::uint64_t offset = kNoPages;
};

struct Reply {
  enum class Status : std::uint64_t { kOk, kFreed, kEnded, kFailed };
  struct Page {
    std::uint64_t size = 0;
    std::uint64_t position = 0;
  };

  Status status = Status::kOk;
  /// One is filled in for each descriptor sent.
  std::array<Page, kBatchSize> pages{};
  /// With kFailed. It ends in NUL.
  std::array<char, 256> cause{};
};

/// The exporter has unmapped these addresses of its own.
struct Recall {
  engine::Extent span;
};

struct Answer {
  Reply reply;
  std::vector<engine::UniqueFd> files;
};

}  // namespace streampool::sharing
