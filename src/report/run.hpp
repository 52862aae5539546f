// What one pass of a trace did to a pool.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/runtime/holders.hpp"
#include "src/trace/failures.hpp"
#include "src/trace/trace.hpp"
#include "streampool/call_sites.hpp"
#include "streampool/pool.hpp"
#include "streampool/statistics.hpp"

namespace streampool::report {

inline constexpr std::size_t kMaxColumns = 800;

/// The extremes of a stretch of operations, so that a peak survives however short it is.
struct Column {
  std::size_t end = 0;  ///< The operations done by its end.
  std::uint64_t least_live = 0;
  std::uint64_t live = 0;
  std::uint64_t pending = 0;
  std::uint64_t reserved = 0;
  // These two are totals by its end.
  std::uint64_t driver_calls = 0;
  std::uint64_t estimated_driver_ns = 0;
};

struct Run {
  std::size_t operations = 0;  ///< In the trace, whether or not they were reached.
  std::size_t device_bytes = 0;
  bool queues_hold_work = false;
  /// Whether pending bytes were read too seldom to be sure of their peak.
  bool is_pending_sampled = false;
  std::vector<Column> columns;
  /// The pool with the most bytes live, or when it ran out of memory.
  Snapshot heap;
  /// For each of its blocks. Empty if the trace has none.
  std::vector<CallSiteId> block_sites;
  detail::Holders holders;
  std::size_t heap_operation = 0;  ///< The operations done by then.
  Snapshot last;                   ///< Without the blocks.
  OverflowStats overflow;
  std::map<void*, std::uint64_t> queue_labels;  ///< By Queue::native.
  /// The message, if the replay itself ran out of memory and so ended.
  std::optional<std::string> out_of_memory;
  /// If it did not: the last of the requests that had failed in the traced run.
  std::optional<trace::FailedRequest> failure;
  std::size_t failure_count = 0;
  std::chrono::nanoseconds estimated_driver_time{};
  /// In the second half of the operations, without the trims that end a recording.
  std::uint64_t late_driver_calls = 0;

  [[nodiscard]] bool has_run_out() const { return out_of_memory || failure; }
  [[nodiscard]] std::size_t operations_done() const {
    return columns.empty() ? 0 : columns.back().end;
  }
  [[nodiscard]] std::uint64_t peak(std::uint64_t Column::*series) const;
};

/// Plays `trace` to its end, or until memory runs out. `pool` is new, and alone on a sim device.
Run observe(const trace::Trace& trace, const Pool& pool);

}  // namespace streampool::report
