// Chooses the file that a recording goes to, and never overwrites another's contents.
#pragma once

#include <string>

#include "pool/base/unique_fd.hpp"

namespace streampool::detail {

struct TraceDestination {
  std::string path;
  /// Not open if the pool has to go unrecorded.
  engine::UniqueFd file;
  /// Whether the file is the recording's alone, and so has a lock to say that it is in use.
  bool is_locked = false;
};

/// An earlier run's recording at `path` is moved aside, and any other file leaves the new one a
/// numbered name. Either is logged. Throws Error.
TraceDestination claim_trace_destination(const std::string& path);

}  // namespace streampool::detail
