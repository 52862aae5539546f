#pragma once

#include <cstdint>
#include <string_view>

namespace streampool::trace {

/// A whole number in any spelling that has just one reading. Throws TraceError, naming `column`.
std::uint64_t parse_number(std::string_view column, std::string_view text);

}  // namespace streampool::trace
