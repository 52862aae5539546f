#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "src/trace/error.hpp"
#include "src/trace/format.hpp"
#include "src/trace/knob_values.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {
namespace {

using enum Columns::Column;

constexpr std::uint64_t kNewestVersion = 2;
constexpr std::uint64_t kMaxAlignment = std::uint64_t{2} << 20;
constexpr std::size_t kMaxTagBytes = 256;

enum class Kind { alloc, free, use, mark, wait, done, tag, trim, limit, version, knobs, end };

struct Op {
  std::string_view name;
  Kind kind;
  unsigned used_columns;
  bool is_in_version_1 = false;

  [[nodiscard]] bool uses(Columns::Column column) const {
    return (used_columns & (1U << column)) != 0;
  }
};

constexpr unsigned set_of(auto... columns) { return ((1U << columns) | ... | (1U << kOp)); }

constexpr auto kOps = std::to_array<Op>({
    {"alloc", Kind::alloc, set_of(kId, kBytes, kQueue, kDetail), true},
    {"free", Kind::free, set_of(kId, kBytes, kQueue), true},
    {"use", Kind::use, set_of(kId, kQueue)},
    {"mark", Kind::mark, set_of(kId, kQueue)},
    {"wait", Kind::wait, set_of(kId, kQueue)},
    {"done", Kind::done, set_of(kId, kDetail)},
    {"tag", Kind::tag, set_of(kId, kDetail)},
    {"trim", Kind::trim, set_of(kBytes)},
    {"limit", Kind::limit, set_of(kBytes)},
    {"version", Kind::version, set_of(kDetail), true},
    {"knobs", Kind::knobs, set_of(kDetail)},
    {"end", Kind::end, set_of()},
});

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

class OwnFormat final : public Format {
 public:
  using Format::Format;

  void add(Fields row) override {
    if (has_ended_) throw TraceError("the row {} comes after the end", quote_row(row));
    columns_.check_width(row);
    const std::string_view name = columns_.value(row, kOp);
    const auto* const op =
        std::ranges::find_if(kOps, [name](const Op& known) { return same_word(name, known.name); });
    if (op == kOps.end()) {
      throw TraceError("unknown op {}; expected {}", quote(name),
                       is_recording_
                           ? "alloc, free, use, tag, mark, wait, done, trim, limit, knobs or end"
                           : "alloc or free");
    }
    if (is_recording_) {
      // A value in the wrong column would be lost: "limit,4096,,," would lift the limit.
      for (const Columns::Column column : Columns::kAll) {
        if (!op->uses(column) && !columns_.text(row, column).empty()) {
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

  [[nodiscard]] bool may_be_cut() const override { return is_recording_; }
  [[nodiscard]] bool is_whole(Fields row) const override {
    return has_ended_ || same_word(columns_.text(row, kOp), "end");
  }

  Trace finish(bool /*is_cut*/) override {
    Trace trace = std::move(builder_).finish();
    trace.is_recording = is_recording_;
    trace.knobs = knobs_.value_or("");
    if (is_recording_ && !has_ended_) {
      trace.warnings.emplace_back(
          "the recording has no end row, so it was cut short; it is read up to the cut");
    }
    return trace;
  }

 private:
  void apply(const Op& op, Fields row) {
    const std::uint64_t id = op.uses(kId) ? columns_.number(row, kId) : 0;
    switch (op.kind) {
      case Kind::alloc:
        return add_alloc(id, row);
      case Kind::free: {
        const std::uint64_t bytes = columns_.number(row, kBytes);
        return builder_.add_free(id, bytes, queue_or_host(row));
      }
      case Kind::use:
        return builder_.add_use(id, queue(row));
      case Kind::mark:
        return builder_.add_mark(id, queue(row));
      case Kind::wait:
        return builder_.add_wait(id, queue(row));
      case Kind::done:
        return builder_.add_done(id, parse_done(columns_.text(row, kDetail)));
      case Kind::tag:
        return builder_.add_tag(id, parse_tag(columns_.text(row, kDetail)));
      case Kind::trim:
        return builder_.add_trim(columns_.number(row, kBytes));
      case Kind::limit:
        return builder_.add_limit(
            columns_.text(row, kBytes).empty() ? kNoLimit : columns_.number(row, kBytes));
      case Kind::version:
        return add_version(row);
      case Kind::knobs:
        return add_knobs(row);
      case Kind::end:
        has_ended_ = true;
    }
  }

  void add_version(Fields row) {
    if (!is_first_row_) throw TraceError("the version must be the first row under the header");
    if (!columns_.has(kDetail)) throw TraceError("the header lacks the column detail");
    columns_.check_unique(kDetail);
    const std::uint64_t version = parse_number("the version", columns_.value(row, kDetail));
    if (version == 0) throw TraceError("there is no format version 0");
    if (version > kNewestVersion) {
      throw TraceError(
          "format version {} needs a newer streampool; this one reads up to version {}", version,
          kNewestVersion);
    }
    is_recording_ = version == 2;
  }

  void add_knobs(Fields row) {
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

  void add_alloc(std::uint64_t id, Fields row) {
    Operation alloc{.bytes = columns_.number(row, kBytes), .queue = queue_or_host(row)};
    if (is_recording_ && !columns_.text(row, kDetail).empty()) {
      alloc.alignment_log2 = parse_alignment(columns_.text(row, kDetail));
    }
    builder_.add_alloc(id, alloc);
  }

  std::uint16_t queue(Fields row) {
    const std::uint16_t index = queue_or_host(row);
    if (index == kHost) throw TraceError("only alloc and free can be on the host; name a queue");
    return index;
  }

  std::uint16_t queue_or_host(Fields row) {
    if (is_recording_ && same_word(columns_.text(row, kQueue), "host")) return kHost;
    return builder_.queue_index(columns_.number(row, kQueue));
  }

  std::optional<std::string> knobs_;
  bool is_first_row_ = true;
  bool is_recording_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Format> make_own_format(const Columns& columns, const Limits& limits) {
  return std::make_unique<OwnFormat>(columns, limits);
}

}  // namespace streampool::trace
