// The requests of a trace that ran out of memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/trace/trace.hpp"

namespace streampool::trace {

struct FailedRequest {
  std::size_t operation = 0;  ///< Its index, and so the operations done before it.
  std::uint64_t bytes = 0;
  std::uint64_t live_bytes = 0;
  /// The most that the pool could have reserved, if that is known.
  std::optional<std::uint64_t> room;
  Site site;

  /// The least that it needed beyond the room. With 0, rounding or memory that was free but of no
  /// use kept it out.
  [[nodiscard]] std::optional<std::uint64_t> shortfall() const;
  /// Such as "it needed at least 2.00 MiB more than the 8.00 MiB that the pool could have".
  [[nodiscard]] std::string describe_need() const;
};

/// In order. Libraries wait and try again, so a failure does not count if the next request is for
/// as many bytes on the same queue, and either fails too or succeeds with no free in between.
std::vector<FailedRequest> failed_requests(const Trace& trace);

/// Turns each of `failures` into an alloc with its free straight after, and drops every fail row.
void grant(std::span<const FailedRequest> failures, Trace& trace);

}  // namespace streampool::trace
