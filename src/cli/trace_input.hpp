#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "src/trace/reader.hpp"

namespace streampool::cli {

/// Reads a trace, and prints its warnings.
inline trace::Trace load_trace(const std::string& path, const trace::Limits& limits = {}) {
  trace::Trace trace = trace::read_trace(path, limits);
  for (const std::string& warning : trace.warnings) {
    fmt::print(stderr, "streampool: warning: {}\n", warning);
  }
  return trace;
}

}  // namespace streampool::cli
