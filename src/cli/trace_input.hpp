#pragma once

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <cstdio>
#include <filesystem>
#include <string>

#include "src/trace/reader.hpp"

namespace streampool::cli {

/// Reads a trace, and prints its warnings.
inline trace::Trace load_trace(const std::string& path, const trace::Limits& limits = {}) {
  trace::Trace trace = trace::read_trace(path, limits);
  // Held until exit, so that no pool records over the file.
  if (std::filesystem::is_regular_file(path))
    flock(open(path.c_str(), O_RDONLY | O_CLOEXEC), LOCK_SH | LOCK_NB);
  for (const std::string& warning : trace.warnings) {
    fmt::print(stderr, "streampool: warning: {}\n", warning);
  }
  return trace;
}

}  // namespace streampool::cli
