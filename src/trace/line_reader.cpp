#include "src/trace/line_reader.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "src/trace/error.hpp"

namespace streampool::trace {
namespace {

constexpr std::size_t kChunkBytes = 65536;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kCrLf = "\r\n";

// Whether `rest` is all NULs, or starts with a disk sector of them.
bool is_padding(std::string_view rest) {
  return rest.substr(0, 512).find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path, const Limits& limits)
    : limits_(limits), buffer_(limits.line_bytes + kChunkBytes, '\0') {
  file_.open(path, std::ios::binary);
  refill();
  if (unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
}

std::optional<std::string_view> LineReader::next() {
  if (!was_ended_) return std::nullopt;
  if (unread_.size() < limits_.line_bytes + kCrLf.size() && !file_.eof()) refill();
  if (unread_.empty()) return std::nullopt;
  if (++line_number_ > limits_.lines) {
    throw TraceError("the file has more than {} lines, the limit", limits_.lines);
  }

  // It stops at a NUL too, such as the one that `refill` puts after the text.
  const std::string_view line(unread_.data(), std::strcspn(unread_.data(), "\r\n"));
  unread_.remove_prefix(line.size());
  was_ended_ = unread_.starts_with('\r') || unread_.starts_with('\n');
  if (unread_.starts_with('\0') && !(allows_padding_ && is_padding(unread_))) {
    throw TraceError(
        "a NUL byte, as in UTF-16, a workbook or a compressed file; save the trace as UTF-8 CSV");
  }
  if (line.size() > limits_.line_bytes) {
    throw TraceError("the line is longer than {} bytes, the limit: {}", limits_.line_bytes,
                     quote(line));
  }
  if (unread_.starts_with('\r')) unread_.remove_prefix(1);
  if (unread_.starts_with('\n')) unread_.remove_prefix(1);
  return line;
}

void LineReader::refill() {
  const std::size_t kept = unread_.size();
  std::ranges::copy(unread_, buffer_.begin());
  file_.read(&buffer_[kept], static_cast<std::streamsize>(buffer_.size() - kept));
  if (file_.fail() && !file_.eof()) {
    throw TraceError("cannot be read: " + std::generic_category().message(errno));
  }
  unread_ = {buffer_.data(), kept + static_cast<std::size_t>(file_.gcount())};
  buffer_[unread_.size()] = '\0';
}

}  // namespace streampool::trace
