#pragma once

#include <sys/types.h>

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "src/recording/trace_destination.hpp"

namespace streampool::detail {

/// The file that a recording goes to, through a buffer. One thread at a time may use it. After a
/// failure to write, which is logged, it drops all that it is given.
class TraceFile {
 public:
  /// `%p` in `path` is the process id. The file is that of `claim_trace_destination`. Throws Error.
  explicit TraceFile(std::string path);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile() { close(); }

  /// Each of `parts` is text or a number. Together they have at most kMaxRow bytes.
  template <typename... Parts>
  void add_row(const Parts&... parts) noexcept {
    char* end = buffer_.data() + size_;
    ((end = put(end, parts)), ...);
    *end++ = '\n';
    size_ = static_cast<std::size_t>(end - buffer_.data());
    if (size_ >= kFlushAt) flush();
  }

  void flush() noexcept;
  void close() noexcept;
  [[nodiscard]] bool is_open() const { return destination_.file.is_open(); }

 private:
  static constexpr std::size_t kFlushAt = std::size_t{64} << 10;
  static constexpr std::size_t kMaxRow = 1024;
  static constexpr std::size_t kMaxDigits = 20;

  static char* put(char* place, std::string_view text) {
    return place + text.copy(place, text.size());
  }
  static char* put(char* place, std::uint64_t number) {
    return std::to_chars(place, place + kMaxDigits, number).ptr;
  }

  void release() noexcept;

  TraceDestination destination_;
  const pid_t process_;
  std::size_t size_ = 0;
  std::array<char, kFlushAt + kMaxRow> buffer_{};
};

}  // namespace streampool::detail
