// Text and numbers, as the page shows them.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "src/base/format_bytes.hpp"

namespace streampool::report {

template <typename... Args>
void append(std::string& html, fmt::format_string<Args...> format, Args&&... args) {
  fmt::format_to(std::back_inserter(html), format, std::forward<Args>(args)...);
}

/// Any bytes as valid UTF-8 that holds no markup. Bytes that are not UTF-8, control characters and
/// those that reorder the text around them are spelled out, as \xFF. Past `most` characters, an
/// ellipsis stands for the rest.
std::string escape(std::string_view text, std::size_t most = std::string_view::npos);

/// Such as "1,048,576".
std::string format_count(std::uint64_t count);
/// Such as "1 block" or "2,048 blocks".
std::string format_count(std::uint64_t count, std::string_view noun);
/// Such as "1.5 GiB", for sizes that are round.
std::string format_round_bytes(std::uint64_t bytes);

/// 0 if there is no `whole`.
inline double percent(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

/// An entry of a legend, with a swatch of the style `kind`.
std::string legend_entry(std::string_view kind, std::string_view html);

}  // namespace streampool::report
