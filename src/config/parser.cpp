#include "src/config/parser.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "src/base/errors.hpp"
#include "src/config/text.hpp"

namespace streampool::config {
namespace {

using detail::reject_argument;

/// The newest version of the format that is understood.
constexpr std::size_t kFormatVersion = 1;
constexpr std::size_t kNowhere = std::string_view::npos;

/// A setting or a section heading.
struct Statement {
  /// Trimmed, and never empty.
  std::string_view text;
  int line = 0;
};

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

/// Leaves out comments. It refuses nothing: that is for whoever reads a statement.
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

std::string key_of(std::string_view statement) {
  return lower_case(trim(statement.substr(0, statement.find('='))));
}

/// Without its quotes.
std::string_view value_of(std::string_view statement) {
  const std::size_t equals = statement.find('=');
  if (equals == kNowhere) reject_argument("expected name=value");
  const std::string_view value = trim(statement.substr(equals + 1));
  if (value.empty()) reject_argument("the value is missing");
  if (!is_quote(value.front())) {
    if (value.find('=') != kNowhere) {
      reject_argument("put a comma between settings, and quotes around a path that has '='");
    }
    return value;
  }
  if (value.find(value.front(), 1) != value.size() - 1) {
    reject_argument("a value that starts with a quote must end with it");
  }
  return trim(value.substr(1, value.size() - 2));
}

bool is_version(const Statement& statement) { return key_of(statement.text) == "version"; }

void check_version(std::string_view value) {
  const std::size_t version = parse_count(value);
  if (version == 0) reject_argument("the first version is 1");
  if (version > kFormatVersion) {
    reject_argument("version {} needs a newer streampool; this one reads version {}", version,
                    kFormatVersion);
  }
}

Scope parse_section(std::string_view heading) {
  if (!heading.ends_with(']')) reject_argument("expected a section such as [host]");
  return Scope().narrowed(lower_case(heading.substr(1, heading.size() - 2)));
}

void check_place(const Setting& setting) {
  const std::string_view name = setting.knob->name;
  if (name == "read_only" && setting.origin.source.form != Source::Form::kCode) {
    reject_argument("only a pool's own code can promise that");
  }
  if (name == "read_only" && setting.scope != Scope()) reject_argument("it takes no scope");
  if (name == "mapping" && setting.scope.kind.value_or(MemoryKind::device) != MemoryKind::device) {
    reject_argument("only device memory is mapped");
  }
}

Setting parse_setting(const Origin& origin, const Scope& section) {
  const std::string_view value = value_of(origin.text);
  const std::string key = key_of(origin.text);
  const std::size_t dot = key.rfind('.');
  const std::string_view name = trim(std::string_view{key}.substr(dot + 1));
  if (name.empty()) reject_argument("the name is missing");
  if (name.find(':') != kNowhere) reject_argument("a scope ends with a dot, as in cuda:1.limit");
  Setting setting{.scope = dot == kNowhere ? section : section.narrowed(key.substr(0, dot)),
                  .knob = &find_knob(name),
                  .value = std::string(value),
                  .origin = origin};
  check_place(setting);
  Config trial;
  setting.knob->set(trial, value, [] { return std::size_t{0}; });
  return setting;
}

}  // namespace

std::string Origin::place() const {
  return source.form == Source::Form::kFile ? fmt::format("{}, line {}", source.name, line)
                                            : source.name;
}

std::vector<Setting> parse_settings(std::string_view text, const Source& source) {
  std::vector<Statement> statements = split_statements(text, source.form == Source::Form::kFile);
  // The version comes first, since a later one explains whatever else is not understood.
  std::ranges::stable_partition(statements, is_version);
  std::vector<Setting> settings;
  Scope section;
  for (const Statement& statement : statements) {
    const Origin origin{source, statement.line, std::string(statement.text)};
    try {
      if (is_version(statement)) {
        check_version(value_of(statement.text));
      } else if (statement.text.starts_with('[')) {
        section = parse_section(statement.text);
      } else {
        settings.push_back(parse_setting(origin, section));
      }
    } catch (const Error& error) {
      reject_argument("bad setting {}{}{}: {}", quote(statement.text),
                      source.name.empty() ? "" : " in ", origin.place(), error.what());
    }
  }
  return settings;
}

}  // namespace streampool::config
