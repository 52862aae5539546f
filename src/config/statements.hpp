// Cuts knob text into its settings and section headings.
#pragma once

#include <string_view>
#include <vector>

namespace streampool::config {

struct Statement {
  /// Trimmed, and never empty.
  std::string_view text;
  int line = 0;
};

/// Leaves out comments. It refuses nothing: that is for whoever reads a statement.
std::vector<Statement> split_statements(std::string_view text, bool is_file);

}  // namespace streampool::config
