// The settings that the environment gives: in variables, and in a file.
#pragma once

#include <cstddef>
#include <vector>

#include "src/config/parser.hpp"
#include "streampool/device.hpp"

namespace streampool::config {

inline constexpr std::size_t kMaxFileSize = 64 * engine::kKiB;

/// One list for each source, as it is now, the weakest first. Throws Error, which names the source.
std::vector<std::vector<Setting>> read_environment(Backend backend);

}  // namespace streampool::config
