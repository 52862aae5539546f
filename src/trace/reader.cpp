#include "src/trace/reader.hpp"

#include <fmt/core.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "src/trace/columns.hpp"
#include "src/trace/line_reader.hpp"
#include "src/trace/row_splitter.hpp"
#include "src/trace/trace_builder.hpp"

namespace streampool::trace {
namespace {

using Outcome = RowSplitter::Outcome;

struct Header {
  char delimiter;
  Columns columns;
};

std::optional<Header> to_header(std::string_view line) {
  for (const char delimiter : {',', ';', '\t', '|'}) {
    RowSplitter splitter(delimiter);
    if (splitter.feed(line) != Outcome::complete) {
      continue;
    }
    if (auto columns = Columns::from_header(splitter.fields())) {
      return Header{delimiter, *columns};
    }
  }
  return std::nullopt;
}

Header read_header(LineReader& lines, const Limits& limits) {
  std::string first_title;
  std::size_t titles = 0;
  while (titles <= limits.title_lines) {
    const auto line = lines.next();
    if (!line) {
      break;
    }
    if (line->find_first_not_of(" \t,;") == std::string_view::npos) {
      continue;
    }
    if (auto header = to_header(*line)) {
      return *header;
    }
    if (titles++ == 0) {
      first_title = quote(*line);
    }
  }
  if (titles == 0) {
    throw TraceError("the file is empty");
  }
  throw TraceError("no header op,id,bytes,queue up to here; the file begins " + first_title);
}

// False at the end of the file.
bool read_row(LineReader& lines, RowSplitter& splitter, const Limits& limits) {
  auto line = lines.next();
  if (!line) {
    return false;
  }
  const std::size_t first_line = lines.line_number();
  for (std::size_t row_bytes = 0; line && row_bytes <= limits.line_bytes; line = lines.next()) {
    const Outcome outcome = splitter.feed(*line);
    if (outcome == Outcome::complete) {
      return true;
    }
    if (outcome == Outcome::stray_quote) {
      if (lines.line_number() != first_line) {
        break;
      }
      throw TraceError("a quote in the middle of a field in " + quote(*line));
    }
    row_bytes += line->size() + 1;
  }
  throw TraceError(fmt::format("the quote that opens in line {} is not closed", first_line));
}

Trace read_lines(LineReader& lines, const Limits& limits) {
  const Header header = read_header(lines, limits);
  RowSplitter splitter(header.delimiter);
  TraceBuilder builder(limits);
  while (read_row(lines, splitter, limits)) {
    if (!splitter.fields().empty()) {
      builder.add(header.columns.parse(splitter.fields()));
    }
  }
  Trace trace = std::move(builder).finish();
  if (trace.operations.empty()) {
    throw TraceError("no operations follow the header");
  }
  return trace;
}

}  // namespace

Trace read_trace(const std::filesystem::path& path, const Limits& limits) {
  std::optional<LineReader> lines;
  try {
    return read_lines(lines.emplace(path, limits), limits);
  } catch (const TraceError& error) {
    const std::size_t line = lines ? lines->line_number() : 0;
    throw TraceError(line == 0 ? fmt::format("{}: {}", path.string(), error.what())
                               : fmt::format("{}:{}: {}", path.string(), line, error.what()));
  }
}

}  // namespace streampool::trace
