// The host as a device: real memory, and queues that are worker threads.
#pragma once

#include <memory>

#include "pool/provider/backend.hpp"

namespace streampool::host {

/// One device. The detail says whether segments come from jemalloc or from mmap, and why.
engine::Probe probe();

/// Throws kInvalidArgument unless `ordinal` is 0.
std::unique_ptr<engine::Backend> open(int ordinal);

}  // namespace streampool::host
