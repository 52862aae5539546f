#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace streampool::trace {

enum class Action : std::uint8_t { alloc, free };

/// One row of a trace, with the file's labels turned into dense indices.
struct Operation {
  std::uint64_t bytes = 0;
  std::uint32_t slot = 0;  ///< Where a replay keeps the block. No two live blocks share one.
  std::uint16_t queue = 0;
  Action action = Action::alloc;
  bool crosses_queues = false;  ///< A free on a queue other than the allocating one.

  friend bool operator==(const Operation&, const Operation&) = default;
};

/// Valid by construction: every free matches an earlier alloc.
struct Trace {
  std::vector<Operation> operations;
  std::vector<Operation> leftovers;  ///< A free for each block that is live at the end.
  std::size_t slot_count = 0;
  std::size_t queue_count = 0;
  std::uint64_t peak_live_bytes = 0;

  friend bool operator==(const Trace&, const Trace&) = default;
};

/// They bound the time and memory that a file can cost.
struct Limits {
  std::size_t line_bytes = 4096;
  std::size_t lines = 50'000'000;
  std::size_t title_lines = 20;
  std::uint32_t live_blocks = 10'000'000;
  std::uint16_t queues = 1024;
  std::uint64_t live_bytes = std::numeric_limits<std::int64_t>::max();
};

}  // namespace streampool::trace
