#pragma once

#include <sys/types.h>

#include <vector>

#include "backends/host/types.hpp"
#include "pool/base/unique_fd.hpp"

namespace streampool::host {

/// A shared mapping of part of a page file.
struct MappedPart {
  Extent addresses;
  off_t position = 0;
};

/// A new file in memory with the same bytes at the parts' positions. It is not open if the machine
/// cannot spare the memory, or the process may not have such a file.
engine::UniqueFd copy_pages(std::vector<MappedPart> parts);

}  // namespace streampool::host
