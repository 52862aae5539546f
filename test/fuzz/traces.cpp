// The trace readers, for the project's own formats and for RMM's log.
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <vector>

#include "src/config/parser.hpp"
#include "src/trace/failures.hpp"
#include "src/trace/player.hpp"
#include "src/trace/reader.hpp"
#include "streampool/budget.hpp"
#include "streampool/error.hpp"
#include "test/fuzz/targets.hpp"

namespace streampool::fuzz {
namespace {

using trace::Action;
using trace::Operation;
using trace::Trace;

/// Nothing if it is refused in the documented way.
std::optional<Trace> read(std::string_view content, const trace::Limits& limits = {}) {
  static const int file = memfd_create("trace", MFD_CLOEXEC);
  static const std::string path = fmt::format("/proc/self/fd/{}", file);
  require(ftruncate(file, 0) == 0 &&
              pwrite(file, content.data(), content.size(), 0) == std::ssize(content),
          "the input can be put in a file");
  try {
    Trace trace = trace::read_trace(path, limits);
    for (const std::string& warning : trace.warnings) check_message(warning, path + ": ");
    return trace;
  } catch (const trace::TraceError& error) {
    check_message(error.what(), path + ":");
    return std::nullopt;
  }
}

/// What a replay takes on trust.
void check_blocks(const Trace& trace) {
  std::map<std::uint32_t, Operation> live;
  std::uint64_t bytes = 0;
  std::uint64_t peak = 0;
  std::size_t most = 0;
  const auto apply = [&](const Operation& operation) {
    if (operation.action == Action::alloc) {
      require(operation.slot < trace.slot_count && live.emplace(operation.slot, operation).second,
              "an alloc has a slot to itself");
      require(!__builtin_add_overflow(bytes, operation.bytes, &bytes), "live bytes do not wrap");
      peak = std::max(peak, bytes);
      most = std::max(most, live.size());
    } else if (operation.action == Action::free) {
      const auto alloc = live.extract(operation.slot);
      require(alloc && alloc.mapped().bytes == operation.bytes &&
                  operation.crosses_queues == (alloc.mapped().queue != operation.queue),
              "a free matches its alloc");
      bytes -= operation.bytes;
    } else if (operation.action == Action::use || operation.action == Action::tag) {
      require(live.contains(operation.slot), "a use or a tag names a live block");
    }
  };
  std::ranges::for_each(trace.operations, apply);
  std::ranges::for_each(trace.leftovers, apply);
  require(live.empty(), "the leftovers are the blocks that stay live");
  require(peak == trace.peak_live_bytes && most == trace.slot_count, "the peaks are exact");
}

std::string in_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) quoted.append(byte == '"' ? 2 : 1, byte);
  return quoted + '"';
}

/// Slots serve as ids.
std::string row_of(const Operation& operation, const Trace& trace) {
  const auto queue = [&] {
    return operation.queue == trace::kHost ? "host"
                                           : std::to_string(trace.queue_labels.at(operation.queue));
  };
  const std::uint64_t bytes = operation.bytes;
  const std::uint32_t id = operation.slot;
  switch (operation.action) {
    case Action::alloc:
      return fmt::format("alloc,{},{},{},{}", id, bytes, queue(), 1U << operation.alignment_log2);
    case Action::free:
      return fmt::format("free,{},{},{},", id, bytes, queue());
    case Action::use:
      return fmt::format("use,{},,{},", id, queue());
    case Action::tag:
      return fmt::format("tag,{},,,{}", id, in_quotes("text: " + trace.tags.at(bytes)));
    case Action::mark:
      return fmt::format("mark,{},,{},", id, queue());
    case Action::wait:
      return fmt::format("wait,{},,{},", id, queue());
    case Action::done:
      return fmt::format("done,{},,,", id);
    case Action::polled:
      return fmt::format("done,{},,,polled", id);
    case Action::trim:
      return fmt::format("trim,,{},,", bytes);
    case Action::at:
      return id == 0 ? "at,,,," : fmt::format("at,{},,,", id);
    case Action::fail: {
      const std::optional<std::uint64_t> room = trace.rooms.at(id);
      return fmt::format("fail,,{},{},{}", bytes, queue(), room ? std::to_string(*room) : "");
    }
    case Action::pause:
      return bytes != 0 ? "pause,,,,drop" : "pause,,,,";
    case Action::resume:
      return "resume,,,,";
    case Action::home:
      return "home,,,,";
    case Action::limit:
      break;
  }
  return fmt::format("limit,,{},,", bytes);
}

void check_reads_back(Trace trace, std::size_t cut) {
  std::string text = "op,id,bytes,queue,detail\nversion,,,,3\n";
  for (std::size_t id = 1; id < trace.sites.size(); ++id) {
    text += fmt::format("site,{0},,,{1}\nsource,{0},,,{2}\n", id,
                        in_quotes("text: " + trace.sites[id].place),
                        in_quotes("text: " + trace.sites[id].source));
  }
  const std::size_t head = text.size();
  for (const Operation& operation : trace.operations) text += row_of(operation, trace) + '\n';
  text += "end,,,,\n";
  trace.is_recording = true;
  trace.knobs.clear();
  trace.warnings.clear();
  require(read(text) == trace, "it reads back as it is written", text);

  text.resize(head + (cut % (text.size() - head - std::size("end,,,,"))));
  const auto whole_rows = static_cast<std::size_t>(std::ranges::count(text.substr(head), '\n'));
  const std::optional<Trace> beginning = read(text, {.may_be_empty = true});
  trace.operations.resize(whole_rows);
  require(beginning && beginning->operations == trace.operations && !beginning->warnings.empty(),
          "a recording that is cut short gives its whole rows, and a warning", text);
}

void check_layout_makes_no_difference(std::string_view input, const std::optional<Trace>& trace) {
  // Blank lines, so many that the reader's first chunk ends in the middle of the input.
  constexpr std::size_t kFirstChunk = 65536 + 4096;
  std::string text(kByteOrderMark);
  while (text.size() + input.size() / 2 < kFirstChunk) {
    const std::size_t lacking = kFirstChunk - (input.size() / 2) - text.size();
    text.append(std::min<std::size_t>(lacking - 1, 4000), ' ') += '\n';
  }
  if (input.starts_with(kByteOrderMark)) input.remove_prefix(kByteOrderMark.size());
  require(read(text + as_on_windows(input)) == trace,
          "a byte-order mark, blank lines and CRLF make no difference");
}

void check_limits_hold(std::string_view input, const std::optional<Trace>& trace) {
  constexpr trace::Limits kTight{.line_bytes = 64,
                                 .lines = 24,
                                 .live_blocks = 3,
                                 .live_marks = 2,
                                 .tags = 2,
                                 .sites = 2,
                                 .queues = 3,
                                 .live_bytes = 1 << 22};
  const std::optional<Trace> tight = read(input, kTight);
  if (!tight) return;
  require(tight == trace, "limits only refuse");
  require(tight->operations.size() < kTight.lines && tight->slot_count <= kTight.live_blocks &&
              tight->mark_slot_count <= kTight.live_marks && tight->tags.size() <= kTight.tags &&
              tight->sites.size() <= kTight.sites + 1 && tight->queue_count <= kTight.queues &&
              tight->peak_live_bytes <= kTight.live_bytes,
          "limits hold");
}

void check_failures_can_be_granted(Trace trace) {
  const std::vector<trace::FailedRequest> failures = trace::failed_requests(trace);
  require(failures.size() <= trace.rooms.size(), "each failure is a fail row");
  trace::grant(failures, trace);
  for (const trace::FailedRequest& failure : failures) {
    require(trace.peak_live_bytes >= failure.live_bytes + failure.bytes,
            "the peak has each request");
  }
  require(trace::failed_requests(trace).empty(), "no failure is left");
}

void check_replays(const Trace& trace) {
  for (const config::Setting& setting : config::parse_settings(trace.knobs, {})) {
    require(setting.knob->name != "record", "a trace's knobs name no file");
  }
  // The budget bounds the time that mapping takes.
  const Budget budget(256 * engine::kMiB);
  std::optional<Pool> pool;
  try {
    pool.emplace(Device(Backend::sim), MemoryKind::device, budget, trace.knobs);
  } catch (const Error& error) {
    return check_message(error.what(), "initial_size");
  } catch (const OutOfMemory&) {
    return;
  }
  try {
    trace::Player(trace, *pool).play();
  } catch (const OutOfMemory&) {
    // A valid trace may need any amount.
  }
  pool->trim();
  require(budget.reserved_bytes() == 0, "a replay leaves nothing behind");
}

}  // namespace

void fuzz_traces(std::string_view input) {
  const std::optional<Trace> trace = read(input);
  check_limits_hold(input, trace);
  if (!trace) return;
  check_layout_makes_no_difference(input, trace);
  check_blocks(*trace);
  check_reads_back(*trace, std::hash<std::string_view>()(input));
  check_failures_can_be_granted(*trace);
  check_replays(*trace);
}

}  // namespace streampool::fuzz
