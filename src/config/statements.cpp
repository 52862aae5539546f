#include "src/config/statements.hpp"

#include <algorithm>
#include <cstddef>

#include "src/config/text.hpp"

namespace streampool::config {
namespace {

bool is_separator(std::string_view line, std::size_t at) {
  // "1,5G" stays whole, so that it is refused whole.
  const bool is_in_number =
      at > 0 && at + 1 < line.size() && is_digit(line[at - 1]) && is_digit(line[at + 1]);
  return line[at] == ';' || (line[at] == ',' && !is_in_number);
}

bool starts_comment(std::string_view line, std::size_t at) {
  return line[at] == '#' && (at == 0 || trim(line.substr(0, at)).size() < at);
}

/// Where the first statement of `line` ends.
std::size_t end_of_statement(std::string_view line) {
  char open_quote = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (open_quote != 0) {
      if (letter == open_quote) open_quote = 0;
    } else if (is_separator(line, at) || starts_comment(line, at)) {
      return at;
    } else if (letter == ']' && line.front() == '[') {
      return at + 1;
    } else if (is_quote(letter) && trim(line.substr(0, at)).ends_with('=')) {
      open_quote = letter;
    }
  }
  return line.size();
}

void split_line(std::string_view line, int number, std::vector<Statement>& statements) {
  while (!line.empty() && !starts_comment(line, 0)) {
    const std::size_t end = end_of_statement(line);
    if (end != 0) statements.push_back({trim(line.substr(0, end)), number});
    line = trim(line.substr(std::max<std::size_t>(end, 1)));
  }
}

}  // namespace

std::vector<Statement> split_statements(std::string_view text, bool is_file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<Statement> statements;
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trim(text.substr(0, end));
    // Whoever knows INI files takes ";limit=4G" for a comment.
    if (!is_file || !line.starts_with(';')) split_line(line, number, statements);
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  }
  return statements;
}

}  // namespace streampool::config
