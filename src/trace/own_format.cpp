#include "src/trace/own_format.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "src/trace/error.hpp"
#include "src/trace/knob_values.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {
namespace {

using enum Columns::Column;

constexpr std::uint64_t kMaxAlignment = std::uint64_t{2} << 20;
constexpr std::size_t kMaxTagBytes = 256;

constexpr unsigned set_of(auto... columns) { return ((1U << columns) | ... | (1U << kOp)); }

std::uint8_t parse_alignment(std::string_view text) {
  const std::uint64_t alignment = parse_number("the alignment", text);
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
    throw TraceError("the alignment {} is not a power of two up to {}", alignment, kMaxAlignment);
  }
  return static_cast<std::uint8_t>(std::countr_zero(alignment));
}

Action parse_done(std::string_view detail) {
  if (detail.empty()) return Action::done;
  if (same_word(detail, "polled")) return Action::polled;
  throw TraceError("the detail of done is polled or empty, not " + quote(detail));
}

std::string_view parse_tag(std::string_view text) {
  // An empty tag's prefix has lost its space, like any field.
  for (const std::string_view prefix : {"text: ", "text:"}) {
    if (same_word(text.substr(0, prefix.size()), prefix)) {
      text.remove_prefix(prefix.size());
      break;
    }
  }
  if (text.size() > kMaxTagBytes) {
    throw TraceError("the tag {} is longer than {} bytes, the limit", quote(text), kMaxTagBytes);
  }
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; })) {
    throw TraceError("the tag {} has a control character", quote(text));
  }
  return text;
}

}  // namespace

struct OwnFormat::Op {
  enum Kind : std::uint8_t {
    kAlloc,
    kFree,
    kUse,
    kMark,
    kWait,
    kDone,
    kTag,
    kTrim,
    kLimit,
    kVersion,
    kKnobs,
    kEnd
  };

  std::string_view name;
  Kind kind;
  unsigned used_columns;
  bool is_in_version_1 = false;
};

const OwnFormat::Op* OwnFormat::find_op(std::string_view name) {
  static constexpr auto kOps = std::to_array<Op>({
      {"alloc", Op::kAlloc, set_of(kId, kBytes, kQueue, kDetail), true},
      {"free", Op::kFree, set_of(kId, kBytes, kQueue), true},
      {"use", Op::kUse, set_of(kId, kQueue)},
      {"mark", Op::kMark, set_of(kId, kQueue)},
      {"wait", Op::kWait, set_of(kId, kQueue)},
      {"done", Op::kDone, set_of(kId, kDetail)},
      {"tag", Op::kTag, set_of(kId, kDetail)},
      {"trim", Op::kTrim, set_of(kBytes)},
      {"limit", Op::kLimit, set_of(kBytes)},
      {"version", Op::kVersion, set_of(kDetail), true},
      {"knobs", Op::kKnobs, set_of(kDetail)},
      {"end", Op::kEnd, set_of()},
  });
  for (const Op& op : kOps) {
    if (same_word(name, op.name)) return &op;
  }
  return nullptr;
}

void OwnFormat::add(Fields row) {
  if (has_ended_) throw TraceError("the row {} comes after the end", quote_row(row));
  columns_.check_width(row);
  const std::string_view name = columns_.value(row, kOp);
  const Op* const op = find_op(name);
  if (op == nullptr) {
    throw TraceError("unknown op {}; expected {}", quote(name),
                     is_recording_
                         ? "alloc, free, use, tag, mark, wait, done, trim, limit, knobs or end"
                         : "alloc or free");
  }
  if (is_recording_) {
    // A value in the wrong column would be lost: "limit,4096,,," would lift the limit.
    for (const Columns::Column column : Columns::kAll) {
      if ((op->used_columns & (1U << column)) == 0 && !columns_.text(row, column).empty()) {
        throw TraceError("the row {} has a value for {}, which {} does not take", quote_row(row),
                         columns_.name(column), op->name);
      }
    }
  } else if (!op->is_in_version_1) {
    throw TraceError("the op {} needs version 2, whose first row is version,,,,2", op->name);
  }
  apply(*op, row);
  is_first_row_ = false;
}

bool OwnFormat::is_whole(Fields row) const {
  return has_ended_ || same_word(columns_.text(row, kOp), "end");
}

Trace OwnFormat::finish(bool /*is_cut*/) {
  Trace trace = std::move(builder_).finish();
  trace.is_recording = is_recording_;
  trace.knobs = knobs_.value_or("");
  if (is_recording_ && !has_ended_) {
    trace.warnings.emplace_back(
        "the recording has no end row, so it was cut short; it is read up to the cut");
  }
  return trace;
}

void OwnFormat::apply(const Op& op, Fields row) {
  const std::uint64_t id = (op.used_columns & (1U << kId)) != 0 ? columns_.number(row, kId) : 0;
  switch (op.kind) {
    case Op::kAlloc:
      return add_alloc(id, row);
    case Op::kFree: {
      const std::uint64_t bytes = columns_.number(row, kBytes);
      return builder_.add_free(id, bytes, queue_or_host(row));
    }
    case Op::kUse:
      return builder_.add_use(id, queue(row));
    case Op::kMark:
      return builder_.add_mark(id, queue(row));
    case Op::kWait:
      return builder_.add_wait(id, queue(row));
    case Op::kDone:
      return builder_.add_done(id, parse_done(columns_.text(row, kDetail)));
    case Op::kTag:
      return builder_.add_tag(id, parse_tag(columns_.text(row, kDetail)));
    case Op::kTrim:
      return builder_.add_trim(columns_.number(row, kBytes));
    case Op::kLimit:
      return builder_.add_limit(columns_.text(row, kBytes).empty() ? kNoLimit
                                                                   : columns_.number(row, kBytes));
    case Op::kVersion:
      return add_version(row);
    case Op::kKnobs:
      return add_knobs(row);
    case Op::kEnd:
      has_ended_ = true;
  }
}

void OwnFormat::add_version(Fields row) {
  if (!is_first_row_) throw TraceError("the version must be the first row under the header");
  if (!columns_.has(kDetail)) throw TraceError("the header lacks the column detail");
  columns_.check_unique(kDetail);
  const std::uint64_t version = parse_number("the version", columns_.value(row, kDetail));
  if (version == 0) throw TraceError("there is no format version 0");
  if (version > kNewestVersion) {
    throw TraceError("format version {} needs a newer streampool; this one reads up to version {}",
                     version, kNewestVersion);
  }
  is_recording_ = version == 2;
}

void OwnFormat::add_knobs(Fields row) {
  if (knobs_ || builder_.has_blocks()) {
    throw TraceError("knobs may come only once, and before any block");
  }
  knobs_ = columns_.text(row, kDetail);
  try {
    parse_placement_knobs(*knobs_);
  } catch (const Error& error) {
    throw TraceError(error.what());
  }
}

void OwnFormat::add_alloc(std::uint64_t id, Fields row) {
  Operation alloc{.bytes = columns_.number(row, kBytes), .queue = queue_or_host(row)};
  if (is_recording_ && !columns_.text(row, kDetail).empty()) {
    alloc.alignment_log2 = parse_alignment(columns_.text(row, kDetail));
  }
  builder_.add_alloc(id, alloc);
}

std::uint16_t OwnFormat::queue(Fields row) {
  const std::uint16_t index = queue_or_host(row);
  if (index == kHost) throw TraceError("only alloc and free can be on the host; name a queue");
  return index;
}

std::uint16_t OwnFormat::queue_or_host(Fields row) {
  if (is_recording_ && same_word(columns_.text(row, kQueue), "host")) return kHost;
  return builder_.queue_index(columns_.number(row, kQueue));
}

}  // namespace streampool::trace
