#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace streampool::trace {

/// Beside each, the fields of Operation that it uses. Only versions 2 and 3 go beyond alloc and
/// free.
enum class Action : std::uint8_t {
  alloc,   ///< slot, bytes, queue, alignment_log2.
  free,    ///< slot, bytes, queue, crosses_queues.
  use,     ///< slot, queue.
  tag,     ///< slot; `bytes` is an index into Trace::tags.
  mark,    ///< queue; `slot` is the mark's, as in the next three.
  wait,    ///< slot, queue.
  done,    ///< slot.
  polled,  ///< slot. Like `done`, but the pool has to find out for itself.
  trim,    ///< bytes.
  limit,   ///< bytes, which are kNoLimit for none.
  at,      ///< `slot` is the place in Trace::sites of the requests that follow.
  fail,    ///< bytes, queue; `slot` is an index into Trace::rooms. It changes nothing.
  pause,   ///< `bytes` is 1 if it drops the contents. No request comes before the next `resume`.
  resume,  ///<
  home,    ///< Pool::bring_home.
};

/// The queue of a synchronous alloc or free. It is not among a trace's `queue_count`.
inline constexpr std::uint16_t kHost = std::numeric_limits<std::uint16_t>::max();
inline constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

/// One row of a trace, with the file's labels turned into dense indices.
struct Operation {
  std::uint64_t bytes = 0;
  std::uint32_t slot = 0;  ///< Where a replay keeps the block. No two live blocks share one.
  std::uint16_t queue = 0;
  Action action = Action::alloc;
  bool crosses_queues : 1 = false;  ///< A free on a queue other than the allocating one.
  std::uint8_t alignment_log2 : 7 = 8;

  friend bool operator==(const Operation&, const Operation&) = default;
};
static_assert(sizeof(Operation) == 16);

/// A line of the traced program.
struct Site {
  std::string place;
  std::string source;

  friend bool operator==(const Site&, const Site&) = default;
};

/// Valid by construction: every operation names a block or a mark that is live.
struct Trace {
  /// Whether the work before a free is pending until a later mark of its queue is done. In any
  /// other trace the queues are idle.
  bool is_recording = false;
  /// The recorded pool's, for a replay's pool to start from. All are valid, and bear on placement.
  std::string knobs;
  std::vector<Operation> operations;
  std::vector<Operation> leftovers;  ///< A free for each block that is live at the end.
  std::vector<std::string> tags;
  /// The first is empty, and stands for none.
  std::vector<Site> sites{Site()};
  /// For each request that failed, the most that the pool could have reserved then, if known.
  std::vector<std::optional<std::uint64_t>> rooms;
  std::size_t slot_count = 0;
  std::size_t mark_slot_count = 0;
  std::size_t queue_count = 0;
  std::vector<std::uint64_t> queue_labels;  ///< What the file calls each queue.
  std::uint64_t peak_live_bytes = 0;
  /// What the user should be told, such as that the file was cut short. Each names the file.
  std::vector<std::string> warnings;

  friend bool operator==(const Trace&, const Trace&) = default;
};

/// They bound the time and memory that a file can cost.
struct Limits {
  std::size_t line_bytes = 4096;
  std::size_t lines = 50'000'000;
  std::size_t title_lines = 20;
  std::uint32_t live_blocks = 10'000'000;
  std::uint32_t live_marks = 1'000'000;
  std::size_t tags = 1'000'000;  ///< Different ones.
  std::size_t sites = 1'000'000;
  std::uint16_t queues = 1024;
  std::uint64_t live_bytes = std::numeric_limits<std::int64_t>::max();
  bool may_be_empty = false;  ///< Whether a trace needs no request.
};

}  // namespace streampool::trace
