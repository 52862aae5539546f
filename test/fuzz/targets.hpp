// The fuzz targets. Each takes any bytes, opens no file that they name, and throws a finding.
#pragma once

#include <algorithm>
#include <array>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace streampool::fuzz {

void fuzz_knobs(std::string_view input);
void fuzz_ur_string(std::string_view input);
void fuzz_traces(std::string_view input);
void fuzz_c_api(std::string_view input);

struct Target {
  /// Also that of its folder in seeds/, and of its file in dictionaries/ if it has one.
  std::string_view name;
  void (*run)(std::string_view input);
};

inline constexpr auto kTargets = std::to_array<Target>({
    {"knobs", fuzz_knobs},
    {"ur_string", fuzz_ur_string},
    {"traces", fuzz_traces},
    {"c_api", fuzz_c_api},
});

inline void require(bool holds, std::string_view property, std::string_view evidence = {},
                    std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::string finding = std::string(where.file_name()) + ":" + std::to_string(where.line());
  throw std::logic_error(
      finding.append(": not so: ").append(property).append("\n").append(evidence));
}

/// Whatever the input holds, a message must be safe to print and to log.
inline void check_message(std::string_view message, std::string_view start) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\t'; };
  require(message.starts_with(start) && message.size() > start.size() && !message.ends_with(' '),
          "a message says where and why", message);
  require(std::ranges::none_of(message, is_control), "a message is one plain line", message);
  require(message.size() < 4000, "a message fits the C API's last error", message);
}

/// With every line end as CRLF.
inline std::string as_on_windows(std::string_view text) {
  std::string changed;
  for (const char byte : text) {
    if (byte == '\n' && !changed.ends_with('\r')) changed += '\r';
    changed += byte;
  }
  return changed;
}

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace streampool::fuzz
