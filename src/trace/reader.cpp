#include "src/trace/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "src/trace/format.hpp"
#include "src/trace/line_reader.hpp"
#include "src/trace/row_splitter.hpp"

namespace streampool::trace {
namespace {

using Outcome = RowSplitter::Outcome;

struct Header {
  char delimiter;
  std::unique_ptr<Format> format;
};

// The format that `row` is the header of, or null if it could be a title above the header. Throws
// for a header that lacks columns, and for an operation.
std::unique_ptr<Format> to_format(Fields row, const Limits& limits) {
  const Columns own(kOwnNames, row);
  if (own.missing().empty()) return make_own_format(own, limits);
  const Columns rmm(kRmmNames, row);
  if (rmm.missing().empty()) return make_rmm_format(rmm, limits);

  const Columns& nearer = rmm.missing().size() < own.missing().size() ? rmm : own;
  if (nearer.missing().size() <= 2) {
    throw TraceError("the header {} lacks the column {}; it needs {}", quote_row(row),
                     fmt::join(nearer.missing(), " and the column "), nearer.needed());
  }
  const auto has = [row](std::string_view word) {
    return std::ranges::any_of(row, [word](auto field) { return same_word(field, word); });
  };
  if (row.size() >= 4 && (has("alloc") || has("free") || has("allocate"))) {
    throw TraceError("the operation {} has no header {} above it", quote_row(row),
                     (has("allocate") ? rmm : own).needed());
  }
  return nullptr;
}

std::optional<Header> to_header(std::string_view line, const Limits& limits) {
  for (const char delimiter : {',', ';', '\t', '|'}) {
    RowSplitter splitter(delimiter, line.size() + 1);
    if (splitter.feed(line) != Outcome::complete) continue;
    if (auto format = to_format(splitter.fields(), limits)) {
      return Header{delimiter, std::move(format)};
    }
  }
  return std::nullopt;
}

Header read_header(LineReader& lines, const Limits& limits) {
  std::string first_title;
  std::size_t titles = 0;
  while (titles <= limits.title_lines) {
    const auto line = lines.next();
    if (!line) break;
    if (line->find_first_not_of(" \t,;") == std::string_view::npos) continue;
    if (auto header = to_header(*line, limits)) return std::move(*header);
    if (titles++ == 0) first_title = quote(*line);
  }
  if (titles == 0) throw TraceError("the file is empty");
  throw TraceError("no header op,id,bytes,queue up to here; the file begins " + first_title);
}

// Feeds `splitter` the row that starts with `line`. A quoted field may span further lines.
void split_row(std::optional<std::string_view> line, LineReader& lines, RowSplitter& splitter,
               const Limits& limits) {
  const std::size_t first_line = lines.line_number();
  for (std::size_t row_bytes = 0; line && row_bytes <= limits.line_bytes; line = lines.next()) {
    const Outcome outcome = splitter.feed(*line);
    if (outcome == Outcome::complete) return;
    if (outcome == Outcome::stray_quote) {
      if (lines.line_number() != first_line) break;
      throw TraceError("a quote in the middle of a field in " + quote(*line));
    }
    row_bytes += line->size() + 1;
  }
  throw TraceError("the quote that opens in line {} is not closed", first_line);
}

// True if the last row was left out, as cut short.
bool read_rows(LineReader& lines, const Header& header, const Limits& limits) {
  Format& format = *header.format;
  // A row that is within the limit may get one more line.
  RowSplitter splitter(header.delimiter, (2 * limits.line_bytes) + 1);
  for (;;) {
    const bool may_be_cut = format.may_be_cut();
    if (may_be_cut) lines.allow_padding();
    const std::optional<std::string_view> line = lines.next();
    if (!line) return false;
    if (may_be_cut && !lines.was_ended()) {
      if (splitter.feed(*line) != Outcome::complete) return true;
      if (!splitter.fields().empty() && !format.is_whole(splitter.fields())) return true;
    } else {
      split_row(line, lines, splitter, limits);
    }
    if (!splitter.fields().empty()) format.add(splitter.fields());
  }
}

Trace read_lines(LineReader& lines, const Limits& limits) {
  const Header header = read_header(lines, limits);
  Trace trace = header.format->finish(read_rows(lines, header, limits));
  if (trace.slot_count == 0 && trace.rooms.empty() && !limits.may_be_empty) {
    throw TraceError(trace.operations.empty() ? "no operations follow the header"
                                              : "no allocations follow the header");
  }
  return trace;
}

}  // namespace

Trace read_trace(const std::filesystem::path& path, const Limits& limits) {
  std::optional<LineReader> lines;
  try {
    Trace trace = read_lines(lines.emplace(path, limits), limits);
    for (std::string& warning : trace.warnings) {
      warning = fmt::format("{}: {}", path.string(), warning);
    }
    return trace;
  } catch (const TraceError& error) {
    const std::size_t line = lines ? lines->line_number() : 0;
    if (line == 0) throw TraceError("{}: {}", path.string(), error.what());
    throw TraceError("{}:{}: {}", path.string(), line, error.what());
  }
}

}  // namespace streampool::trace
