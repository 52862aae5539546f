#pragma once

#include "pool/backend.hpp"

namespace streampool::cuda {

/// The host's memory, and what can be had of it without swapping.
engine::MemoryInfo machine_memory();

}  // namespace streampool::cuda
