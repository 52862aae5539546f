#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "src/trace/error.hpp"
#include "src/trace/format.hpp"
#include "src/trace/knob_values.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {
namespace {

using enum Columns::Column;

constexpr std::uint64_t kNewestVersion = 3;
constexpr std::uint64_t kMaxAlignment = std::uint64_t{2} << 20;
constexpr std::size_t kMaxTextBytes = 256;

enum class Kind {
  alloc,
  free,
  use,
  mark,
  wait,
  done,
  tag,
  trim,
  limit,
  version,
  knobs,
  end,
  site,
  source,
  at,
  fail,
  pause,
  resume,
  home,
  idle
};

struct Op {
  std::string_view name;
  Kind kind;
  unsigned used_columns;
  std::uint64_t first_version = 2;

  [[nodiscard]] bool uses(Columns::Column column) const {
    return (used_columns & (1U << column)) != 0;
  }
};

constexpr unsigned set_of(auto... columns) { return ((1U << columns) | ... | (1U << kOp)); }

constexpr auto kOps = std::to_array<Op>({
    {"alloc", Kind::alloc, set_of(kId, kBytes, kQueue, kDetail), 1},
    {"free", Kind::free, set_of(kId, kBytes, kQueue), 1},
    {"use", Kind::use, set_of(kId, kQueue)},
    {"mark", Kind::mark, set_of(kId, kQueue)},
    {"wait", Kind::wait, set_of(kId, kQueue)},
    {"done", Kind::done, set_of(kId, kDetail)},
    {"tag", Kind::tag, set_of(kId, kDetail)},
    {"trim", Kind::trim, set_of(kBytes)},
    {"limit", Kind::limit, set_of(kBytes)},
    {"version", Kind::version, set_of(kDetail), 1},
    {"knobs", Kind::knobs, set_of(kDetail)},
    {"end", Kind::end, set_of()},
    {"site", Kind::site, set_of(kId, kDetail), 3},
    {"source", Kind::source, set_of(kId, kDetail), 3},
    {"at", Kind::at, set_of(kId), 3},
    {"fail", Kind::fail, set_of(kBytes, kQueue, kDetail), 3},
    {"pause", Kind::pause, set_of(kDetail), 3},
    {"resume", Kind::resume, set_of(), 3},
    {"home", Kind::home, set_of(), 3},
    {"idle", Kind::idle, set_of(), 3},
});

/// Those that may follow a version's first row, such as "alloc or free".
std::string list_ops(std::uint64_t version) {
  std::vector<std::string_view> names;
  for (const Op& op : kOps) {
    if (op.first_version <= version && op.kind != Kind::version) names.push_back(op.name);
  }
  return fmt::format("{} or {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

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

bool parse_drop(std::string_view detail) {
  if (detail.empty() || same_word(detail, "drop")) return !detail.empty();
  throw TraceError("the detail of pause is drop or empty, not " + quote(detail));
}

std::string_view parse_text(std::string_view what, std::string_view text) {
  // An empty text's prefix has lost its space, like any field.
  for (const std::string_view prefix : {"text: ", "text:"}) {
    if (same_word(text.substr(0, prefix.size()), prefix)) {
      text.remove_prefix(prefix.size());
      break;
    }
  }
  if (text.size() > kMaxTextBytes) {
    throw TraceError("the {} {} is longer than {} bytes, the limit", what, quote(text),
                     kMaxTextBytes);
  }
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; })) {
    throw TraceError("the {} {} has a control character", what, quote(text));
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
      throw TraceError("unknown op {}; expected {}", quote(name), list_ops(version_));
    }
    if (op->first_version > version_) {
      throw TraceError("the op {0} needs version {1}, whose first row is version,,,,{1}", op->name,
                       op->first_version);
    }
    if (version_ > 1) {
      // A value in the wrong column would be lost: "limit,4096,,," would lift the limit.
      for (const Columns::Column column : Columns::kAll) {
        if (!op->uses(column) && !columns_.text(row, column).empty()) {
          throw TraceError("the row {} has a value for {}, which {} does not take", quote_row(row),
                           columns_.name(column), op->name);
        }
      }
    }
    apply(*op, row);
    is_first_row_ = false;
  }

  [[nodiscard]] bool may_be_cut() const override { return version_ > 1; }
  [[nodiscard]] bool is_whole(Fields row) const override {
    return has_ended_ || same_word(columns_.text(row, kOp), "end");
  }

  Trace finish(bool /*is_cut*/) override {
    Trace trace = std::move(builder_).finish();
    trace.is_recording = version_ > 1 && !is_idle_;
    trace.knobs = knobs_.value_or("");
    if (version_ > 1 && !has_ended_) {
      trace.warnings.emplace_back(
          "the recording has no end row, so it was cut short; it is read up to the cut");
    }
    return trace;
  }

 private:
  void apply(const Op& op, Fields row) {
    const std::uint64_t id = op.uses(kId) && op.kind != Kind::at ? columns_.number(row, kId) : 0;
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
        return builder_.add_tag(id, parse_text("tag", columns_.text(row, kDetail)));
      case Kind::trim:
        return builder_.add_trim(columns_.number(row, kBytes));
      case Kind::limit:
        return builder_.add_limit(number_or_none(row, kBytes).value_or(kNoLimit));
      case Kind::site:
        return builder_.add_site(id, parse_text("place", columns_.text(row, kDetail)));
      case Kind::source:
        return builder_.add_source(id, parse_text("source", columns_.text(row, kDetail)));
      case Kind::at:
        return builder_.add_at(number_or_none(row, kId));
      case Kind::fail: {
        const std::uint64_t bytes = columns_.number(row, kBytes);
        return builder_.add_fail(bytes, queue_or_host(row), number_or_none(row, kDetail));
      }
      case Kind::pause:
        return builder_.add_pause(parse_drop(columns_.text(row, kDetail)));
      case Kind::resume:
        return builder_.add_resume();
      case Kind::home:
        return builder_.add_home();
      case Kind::idle:
        if (builder_.has_blocks()) throw TraceError("idle must come before any block");
        is_idle_ = true;
        return;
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
    version_ = version;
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
    if (version_ > 1 && !columns_.text(row, kDetail).empty()) {
      alloc.alignment_log2 = parse_alignment(columns_.text(row, kDetail));
    }
    builder_.add_alloc(id, alloc);
  }

  [[nodiscard]] std::optional<std::uint64_t> number_or_none(Fields row,
                                                            Columns::Column column) const {
    if (columns_.text(row, column).empty()) return std::nullopt;
    return columns_.number(row, column);
  }

  std::uint16_t queue(Fields row) {
    const std::uint16_t index = queue_or_host(row);
    if (index == kHost)
      throw TraceError("only alloc, free and fail can be on the host; name a queue");
    return index;
  }

  std::uint16_t queue_or_host(Fields row) {
    if (version_ > 1 && same_word(columns_.text(row, kQueue), "host")) return kHost;
    return builder_.queue_index(columns_.number(row, kQueue));
  }

  std::optional<std::string> knobs_;
  bool is_first_row_ = true;
  std::uint64_t version_ = 1;
  bool is_idle_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Format> make_own_format(const Columns& columns, const Limits& limits) {
  return std::make_unique<OwnFormat>(columns, limits);
}

}  // namespace streampool::trace
