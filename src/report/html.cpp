#include "src/report/html.hpp"

#include <array>
#include <bit>
#include <optional>

namespace streampool::report {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t size = 0;
};

std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) return Character{lead, 1};
  if (size == 1 || size > 4 || size > text.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    code = (code << 6) | (next & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeastCode = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastCode[size - 2] || code > 0x10FFFF || is_surrogate) return std::nullopt;
  return Character{code, size};
}

bool is_printable(char32_t code) {
  const bool is_control = (code < 0x20 && code != '\n') || (code >= 0x7F && code < 0xA0);
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return !is_control && !reorders;
}

}  // namespace

std::string escape(std::string_view text, std::size_t most) {
  std::string html;
  for (std::size_t count = 0; !text.empty(); ++count) {
    if (count == most) return html + "…";
    const std::optional<Character> character = first_character(text);
    const std::string_view bytes = text.substr(0, character ? character->size : 1);
    text.remove_prefix(bytes.size());
    if (!character || !is_printable(character->code)) {
      for (const char byte : bytes) append(html, "\\x{:02X}", static_cast<unsigned char>(byte));
    } else if (bytes.find_first_of("&<>\"'") != std::string_view::npos) {
      append(html, "&#{};", static_cast<int>(bytes[0]));
    } else {
      html += bytes;
    }
  }
  return html;
}

std::string format_count(std::uint64_t count) {
  return fmt::format("{}", fmt::group_digits(count));
}

std::string format_count(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_round_bytes(std::uint64_t bytes) {
  std::string text = format_bytes(bytes);
  if (text.find('.') == std::string::npos) return text;
  const std::size_t space = text.find(' ');
  std::size_t end = text.find_last_not_of('0', space - 1);
  if (text[end] != '.') ++end;
  return text.erase(end, space - end);
}

std::string legend_entry(std::string_view kind, std::string_view html) {
  return fmt::format(R"(<li><svg><rect class="{}" width="100%" height="100%"/></svg>{}</li>)", kind,
                     html);
}

}  // namespace streampool::report
