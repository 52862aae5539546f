#include "src/trace/columns.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <string>
#include <vector>

#include "src/trace/error.hpp"
#include "src/trace/number.hpp"

namespace streampool::trace {
namespace {

bool same_word(std::string_view text, std::string_view word) {
  return text.size() == word.size() && strncasecmp(text.data(), word.data(), word.size()) == 0;
}

std::string quote_row(Columns::Fields fields) {
  return quote(fmt::format("{}", fmt::join(fields, ",")));
}

std::optional<Action> to_action(std::string_view text) {
  if (same_word(text, "alloc")) {
    return Action::alloc;
  }
  if (same_word(text, "free")) {
    return Action::free;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Columns> Columns::from_header(Fields fields) {
  Columns columns;
  columns.width_ = fields.size();
  std::vector<std::string_view> missing;
  for (const Column column : {kOp, kId, kBytes, kQueue}) {
    const auto is_name = [column](std::string_view field) {
      return same_word(field, kNames[column]);
    };
    const auto found = std::ranges::find_if(fields, is_name);
    if (found == fields.end()) {
      missing.push_back(kNames[column]);
    }
    if (std::ranges::count_if(fields, is_name) > 1) {
      throw TraceError(fmt::format("the header has the column {} twice", kNames[column]));
    }
    columns.positions_[column] = static_cast<std::size_t>(found - fields.begin());
  }
  if (missing.empty()) {
    return columns;
  }

  const std::string row = quote_row(fields);
  if (missing.size() <= kNames.size() / 2) {
    throw TraceError(fmt::format("the header {} lacks the column {}; it needs {}", row,
                                 fmt::join(missing, " and the column "), fmt::join(kNames, ",")));
  }
  const auto is_action = [](std::string_view field) { return to_action(field).has_value(); };
  if (fields.size() >= kNames.size() && std::ranges::any_of(fields, is_action)) {
    throw TraceError(
        fmt::format("the operation {} has no header {} above it", row, fmt::join(kNames, ",")));
  }
  return std::nullopt;
}

Row Columns::parse(Fields fields) const {
  if (fields.size() > width_) {
    throw TraceError(fmt::format(
        "the row {} has {} fields, but the header has {}; a thousands separator can cause this",
        quote_row(fields), fields.size(), width_));
  }
  const std::optional<Action> action = to_action(value(fields, kOp));
  if (!action) {
    throw TraceError(
        fmt::format("unknown op {}; expected alloc or free", quote(value(fields, kOp))));
  }
  const auto number = [&](Column column) {
    return parse_number(kNames[column], value(fields, column));
  };
  return {.action = *action, .id = number(kId), .bytes = number(kBytes), .queue = number(kQueue)};
}

std::string_view Columns::value(Fields fields, Column column) const {
  const std::size_t position = positions_[column];
  if (position >= fields.size() || fields[position].empty()) {
    throw TraceError(
        fmt::format("the row {} has no value for {}", quote_row(fields), kNames[column]));
  }
  return fields[position];
}

}  // namespace streampool::trace
