#include "src/config/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <utility>

#include "src/base/errors.hpp"

namespace streampool::config {
namespace {

constexpr std::size_t kLongestQuote = 200;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

std::string_view trim(std::string_view text, bool line_ends_too) {
  constexpr auto kBlanks = std::to_array<std::string_view>({" ", "\t", "\xC2\xA0", "\r", "\n"});
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : std::span(kBlanks).first(line_ends_too ? 5 : 3)) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Not std::tolower, whose result depends on the program's locale.
std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find(separator);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text.substr(0, kLongestQuote)) {
    const auto code = static_cast<unsigned char>(letter);
    quoted += code < ' ' && letter != '\t' ? fmt::format("\\x{:02x}", code) : std::string{letter};
  }
  return quoted + (text.size() > kLongestQuote ? "...\"" : "\"");
}

void reject_unknown(std::string_view thing, std::string_view word,
                    std::span<const std::string_view> known) {
  word = word.substr(0, kLongestQuote);
  // A name that was cut short, or added to, is nearer than its count of edits suggests.
  const auto distance = [word](std::string_view name) {
    const bool is_related = word.size() > 2 && (contains(name, word) || contains(word, name));
    return std::pair(!is_related, edit_distance(word, name));
  };
  detail::reject_argument("unknown {} {}; the nearest is {}", thing, quote(word),
                          *std::ranges::min_element(known, {}, distance));
}

}  // namespace streampool::config
