#pragma once

#include <string>

#include "pool/provider/backend.hpp"

namespace streampool {

/// The machine's memory, and what can be had of it without swapping, within the limits of the
/// process's control groups. /proc and /sys are looked for under `root`.
engine::MemoryInfo system_memory(const std::string& root = "");

}  // namespace streampool
