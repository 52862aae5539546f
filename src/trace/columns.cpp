#include "src/trace/columns.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "src/trace/error.hpp"

namespace streampool::trace {

std::string quote_row(Fields fields) { return quote(fmt::format("{}", fmt::join(fields, ","))); }

Columns::Columns(const Names& names, Fields header) : names_(names), width_(header.size()) {
  for (const Column column : kAll) {
    const auto is_name = [&](std::string_view field) {
      return !field.empty() && same_word(field, names[column]);
    };
    const auto found = std::ranges::find_if(header, is_name);
    positions_[column] =
        found == header.end() ? kAbsent : static_cast<std::size_t>(found - header.begin());
    is_repeated_[column] = std::ranges::count_if(header, is_name) > 1;
    if (column != kDetail) check_unique(column);
  }
}

std::vector<std::string_view> Columns::missing() const {
  std::vector<std::string_view> missing;
  for (const Column column : {kOp, kId, kBytes, kQueue}) {
    if (!has(column)) missing.push_back(names_[column]);
  }
  return missing;
}

std::string Columns::needed() const {
  return fmt::format("{}", fmt::join(std::span(names_).first(kDetail), ","));
}

void Columns::check_unique(Column column) const {
  if (is_repeated_[column]) throw TraceError("the header has the column {} twice", names_[column]);
}

void Columns::refuse_width(Fields row) const {
  throw TraceError(
      "the row {} has {} fields, but the header has {}; a thousands separator can cause this",
      quote_row(row), row.size(), width_);
}

void Columns::refuse_empty(Fields row, Column column) const {
  throw TraceError("the row {} has no value for {}", quote_row(row), names_[column]);
}

}  // namespace streampool::trace
