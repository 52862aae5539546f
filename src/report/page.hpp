#pragma once

#include <string>
#include <vector>

#include "src/report/run.hpp"

namespace streampool::report {

/// What was played. All of it may be any bytes.
struct Source {
  std::string trace_path;
  std::size_t queues = 0;
  /// Strings of knobs, each after the name of where it came from. Empty ones are not shown.
  std::vector<std::pair<std::string, std::string>> knobs;
  std::vector<std::string> warnings;
};

/// One HTML page, which has no script and refers to nothing outside itself.
std::string to_page(const Source& source, const Run& run);

}  // namespace streampool::report
