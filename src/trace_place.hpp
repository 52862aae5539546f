// Finds a recording a file, at the cost of no other file's contents.
#pragma once

#include <string>

#include "pool/base/unique_fd.hpp"

namespace streampool::detail {

struct TracePlace {
  std::string path;
  /// Not open if the pool has to go unrecorded.
  engine::UniqueFd file;
  /// Whether the file is the recording's alone, and so has a lock to say that it is in use.
  bool is_locked = false;
};

/// An earlier run's recording at `path` is moved aside, and any other file leaves the new one a
/// numbered name. Either is logged. Throws Error.
TracePlace claim_trace_place(const std::string& path);

}  // namespace streampool::detail
