#pragma once

#include <csv.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace streampool::trace {

/// Splits lines of CSV into fields, without their quotes and surrounding spaces.
class RowSplitter {
 public:
  enum class Outcome {
    complete,
    open_quote,   ///< A quoted field goes on in the next line.
    stray_quote,  ///< A quote in the middle of a field. The splitter is spent.
  };

  /// The lines of one row may have `row_bytes` in all, with a byte for each line end.
  RowSplitter(char delimiter, std::size_t row_bytes);
  RowSplitter(const RowSplitter&) = delete;
  RowSplitter& operator=(const RowSplitter&) = delete;
  ~RowSplitter();

  Outcome feed(std::string_view line);
  /// The row that was just completed, less the empty fields at its end: none for a blank row.
  [[nodiscard]] std::span<const std::string_view> fields() const { return fields_; }

 private:
  static void on_field(void* text, std::size_t size, void* splitter);
  static void on_row_end(int terminator, void* splitter);
  bool parse(std::string_view text);

  csv_parser parser_{};
  bool complete_ = true;
  std::string text_;  // The row's fields, end to end. It never grows, so that they stay in place.
  std::size_t text_size_ = 0;
  std::vector<std::string_view> fields_;
};

}  // namespace streampool::trace
