#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/trace/number.hpp"

namespace streampool::trace {

using Fields = std::span<const std::string_view>;

/// `word` is in lower case, and `text` in any.
inline bool same_word(std::string_view text, std::string_view word) {
  if (text.size() != word.size()) return false;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if ((letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) != word[index]) return false;
  }
  return true;
}

std::string quote_row(Fields fields);

/// Where a file keeps the columns of one format. Throws TraceError.
class Columns {
 public:
  enum Column : std::uint8_t { kOp, kId, kBytes, kQueue, kDetail };
  static constexpr std::array kAll = {kOp, kId, kBytes, kQueue, kDetail};
  /// What a format calls each. It needs all but the last, which may have no name.
  using Names = std::array<std::string_view, kAll.size()>;

  Columns(const Names& names, Fields header);

  /// The names that the format needs, and the header lacks.
  [[nodiscard]] std::vector<std::string_view> missing() const;
  /// The names that the format needs, as a header.
  [[nodiscard]] std::string needed() const;
  [[nodiscard]] std::string_view name(Column column) const { return names_[column]; }
  [[nodiscard]] bool has(Column column) const { return positions_[column] != kAbsent; }
  void check_unique(Column column) const;

  void check_width(Fields row) const {
    if (row.size() > width_) refuse_width(row);
  }
  /// Empty if the row has no value there, which `value` and `number` refuse.
  [[nodiscard]] std::string_view text(Fields row, Column column) const {
    return positions_[column] < row.size() ? row[positions_[column]] : std::string_view();
  }
  [[nodiscard]] std::string_view value(Fields row, Column column) const {
    const std::string_view found = text(row, column);
    if (found.empty()) refuse_empty(row, column);
    return found;
  }
  [[nodiscard]] std::uint64_t number(Fields row, Column column) const {
    return parse_number(names_[column], value(row, column));
  }

 private:
  static constexpr std::size_t kAbsent = SIZE_MAX;

  [[noreturn]] void refuse_width(Fields row) const;
  [[noreturn]] void refuse_empty(Fields row, Column column) const;

  Names names_;
  std::array<std::size_t, kAll.size()> positions_{};
  std::array<bool, kAll.size()> is_repeated_{};
  std::size_t width_;
};

}  // namespace streampool::trace
