// What the parsers of knobs share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace streampool::config {

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_quote(char letter) { return letter == '"' || letter == '\''; }

/// No-break spaces go too: they come with text that is pasted from a web page.
std::string_view trim(std::string_view text, bool line_ends_too = true);
std::string lower_case(std::string_view text);
/// The pieces between separators, trimmed. There is always one.
std::vector<std::string_view> split(std::string_view text, char separator);

/// For a message: in double quotes, with control characters spelled out, and cut if it is long.
std::string quote(std::string_view text);

/// Throws Error, which says that `word` is no such thing, and names the nearest of `known`.
[[noreturn]] void reject_unknown(std::string_view thing, std::string_view word,
                                 std::span<const std::string_view> known);

}  // namespace streampool::config
