#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

#include "src/trace/trace.hpp"

namespace streampool::trace {

/// The lines of a UTF-8 file or pipe, ended by LF, CRLF or CR. Throws TraceError.
class LineReader {
 public:
  LineReader(const std::filesystem::path& path, const Limits& limits);

  /// Without its ending, and valid until the next call.
  std::optional<std::string_view> next();
  /// Whether the latest line had an ending. Only the last can lack one.
  [[nodiscard]] bool was_ended() const { return was_ended_; }
  /// From now on a run of NUL bytes is no error, but the end of the file: a crash may leave one.
  void allow_padding() { allows_padding_ = true; }
  /// Of the latest line, from 1.
  [[nodiscard]] std::size_t line_number() const { return line_number_; }

 private:
  void refill();

  Limits limits_;
  std::ifstream file_;
  std::string buffer_;
  std::string_view unread_;
  std::size_t line_number_ = 0;
  bool was_ended_ = true;
  bool allows_padding_ = false;
};

}  // namespace streampool::trace
