#pragma once

#include <vector>

#include "pool/base/unique_fd.hpp"
#include "src/sharing/messages.hpp"

namespace streampool::sharing {

/// An exporter's connections to the importers that keep its pages mapped: see Lease. It has no
/// lock.
class Lessees {
 public:
  void add(engine::UniqueFd lessee);
  /// Blocks until all have let go of the pages. One that is slow to answer loses its lease, and so
  /// lets go of everything once it runs again.
  void recall(engine::Extent span);

 private:
  std::vector<engine::UniqueFd> sockets_;
};

}  // namespace streampool::sharing
