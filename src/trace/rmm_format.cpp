#include <fmt/core.h>

#include <utility>

#include "src/trace/error.hpp"
#include "src/trace/format.hpp"

namespace streampool::trace {
namespace {

using enum Columns::Column;

struct Event {
  enum class Kind : std::uint8_t { allocate, free, failure };

  Kind kind = Kind::allocate;
  std::uint64_t pointer = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stream = 0;
};

class RmmFormat final : public Format {
 public:
  using Format::Format;

  void add(Fields row) override {
    const Event event = parse(row);
    if (event.kind == Event::Kind::failure) {
      ++failures_;
    } else if (event.pointer == 0) {
      // Every block of no bytes has this pointer.
    } else if (event.kind == Event::Kind::allocate) {
      builder_.add_alloc(event.pointer,
                         {.bytes = event.bytes, .queue = builder_.queue_index(event.stream)});
    } else if (const std::optional<std::uint64_t> bytes = builder_.size_of(event.pointer)) {
      if (*bytes != event.bytes) ++resized_frees_;
      builder_.add_free(event.pointer, *bytes, builder_.queue_index(event.stream));
    } else {
      ++unknown_frees_;
    }
  }

  [[nodiscard]] bool may_be_cut() const override { return true; }

  // The stream is the last field. If the cut fell inside it, it reads as an unknown stream.
  [[nodiscard]] bool is_whole(Fields row) const override {
    try {
      return builder_.knows_queue(parse(row).stream);
    } catch (const TraceError&) {
      return false;
    }
  }

  Trace finish(bool is_cut) override {
    Trace trace = std::move(builder_).finish();
    const auto warn = [&](std::string_view what, std::size_t count) {
      if (count != 0) trace.warnings.push_back(fmt::format("{}: {}", what, count));
    };
    warn("allocations that failed, and are left out", failures_);
    warn("frees of blocks from before the log began, which are left out", unknown_frees_);
    warn("frees with another size than their allocation, whose size is used", resized_frees_);
    if (is_cut) trace.warnings.emplace_back("the last line may be cut short, and is left out");
    return trace;
  }

 private:
  [[nodiscard]] Event parse(Fields row) const {
    columns_.check_width(row);
    const std::string_view action = columns_.value(row, kOp);
    Event event;
    // RMM writes the first, and its user guide shows the second.
    if (same_word(action, "free") || same_word(action, "deallocate")) {
      event.kind = Event::Kind::free;
    } else if (same_word(action, "allocate failure")) {
      event.kind = Event::Kind::failure;
    } else if (!same_word(action, "allocate")) {
      throw TraceError("unknown action {}; expected allocate, free, deallocate or allocate failure",
                       quote(action));
    }
    event.pointer = address(row, kId);
    event.bytes = columns_.number(row, kBytes);
    event.stream = address(row, kQueue);
    return event;
  }

  // Null is "(nil)", "0" or "0x0", by RMM's version and the column.
  [[nodiscard]] std::uint64_t address(Fields row, Columns::Column column) const {
    return same_word(columns_.text(row, column), "(nil)") ? 0 : columns_.number(row, column);
  }

  std::size_t failures_ = 0;
  std::size_t unknown_frees_ = 0;
  std::size_t resized_frees_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_rmm_format(const Columns& columns, const Limits& limits) {
  return std::make_unique<RmmFormat>(columns, limits);
}

}  // namespace streampool::trace
