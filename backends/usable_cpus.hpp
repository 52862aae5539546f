#pragma once

#include <cstddef>
#include <string>

namespace streampool {

/// How many CPUs the calling thread and those that it starts can keep busy, by its affinity and the
/// quotas of its control groups. At least 1. /proc and /sys are looked for under `root`.
std::size_t usable_cpus(const std::string& root = "");

}  // namespace streampool
