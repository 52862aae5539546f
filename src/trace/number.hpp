#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace streampool::trace {

std::uint64_t parse_unusual_number(std::string_view column, std::string_view text);

/// A whole number in any spelling that has just one reading. Throws TraceError, naming `column`.
inline std::uint64_t parse_number(std::string_view column, std::string_view text) {
  // Plain digits that cannot overflow are nearly all that a long trace holds.
  bool is_plain = !text.empty() && text.size() <= std::numeric_limits<std::uint64_t>::digits10;
  std::uint64_t number = 0;
  for (const char digit : text) {
    is_plain &= digit >= '0' && digit <= '9';
    number = (number * 10) + static_cast<unsigned char>(digit - '0');
  }
  return is_plain ? number : parse_unusual_number(column, text);
}

}  // namespace streampool::trace
