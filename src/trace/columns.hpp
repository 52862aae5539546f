#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "src/trace/trace.hpp"

namespace streampool::trace {

/// One row, with the labels that the file gives it.
struct Row {
  Action action = Action::alloc;
  std::uint64_t id = 0;
  std::uint64_t bytes = 0;
  std::uint64_t queue = 0;
};

/// Where a file keeps op, id, bytes and queue, and how their values are spelt. Throws TraceError.
class Columns {
 public:
  using Fields = std::span<const std::string_view>;

  /// Nothing if `fields` could be a title. Half a header, or an operation, is an error.
  static std::optional<Columns> from_header(Fields fields);

  [[nodiscard]] Row parse(Fields fields) const;

 private:
  enum Column : std::uint8_t { kOp, kId, kBytes, kQueue };
  static constexpr std::array<std::string_view, 4> kNames = {"op", "id", "bytes", "queue"};

  [[nodiscard]] std::string_view value(Fields fields, Column column) const;

  std::array<std::size_t, kNames.size()> positions_{};
  std::size_t width_ = 0;
};

}  // namespace streampool::trace
