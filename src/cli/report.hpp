#pragma once

#include <string>

namespace streampool::cli {

struct ReportOptions {
  std::string trace_path;
  std::string output_path;
  std::string conf;
};

/// Plays a trace once on sim, and writes an HTML page about it. If memory runs out, it throws
/// OutOfMemory after it has written the page.
void run_report(const ReportOptions& options);

}  // namespace streampool::cli
