#pragma once

#include <string>

namespace streampool::cli {

struct TuneOptions {
  std::string trace_path;
  std::string conf;  ///< Knobs that the search leaves as they are given.
  bool json = false;
};

/// Searches the knobs on sim, and prints the smallest limit and the trade of footprint for calls.
void run_tune(const TuneOptions& options);

}  // namespace streampool::cli
