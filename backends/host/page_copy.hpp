#pragma once

#include <sys/types.h>

#include <vector>

#include "pool/base/unique_fd.hpp"
#include "pool/base/units.hpp"

namespace streampool::host {

/// A shared mapping of part of a page file.
struct MappedPart {
  engine::Extent addresses;
  off_t position = 0;
};

/// A new file in memory with the same bytes at the parts' positions. It is not open if the machine
/// cannot spare the memory, or the process may not have such a file.
engine::UniqueFd copy_pages(std::vector<MappedPart> parts);

}  // namespace streampool::host
