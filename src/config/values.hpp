// Sizes, counts, times and flags as people type them. The text is trimmed, and in lower case.
// A parser throws Error, which says what it expected.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace streampool::config {

/// The bytes that a percentage is taken of. It is called only for one.
using MemorySize = std::function<std::size_t()>;

/// A knob's value, for display.
struct Value {
  /// As one would type it.
  std::string text;
  /// Nothing for `none`, a flag, bytes or a count, seconds, or a word or path.
  std::variant<std::nullptr_t, bool, std::size_t, double, std::string> datum;
};

std::size_t parse_size(std::string_view text);
std::size_t parse_size_or_percentage(std::string_view text, const MemorySize& whole);
std::size_t parse_count(std::string_view text);
std::chrono::nanoseconds parse_time(std::string_view text);
/// Empty if the text is no flag.
std::optional<bool> as_flag(std::string_view text);

/// The shortest text that parses to the same value, such as "64K".
std::string format_size(std::size_t bytes);
std::string format_time(std::chrono::nanoseconds time);

}  // namespace streampool::config
