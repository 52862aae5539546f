// The settings that the environment gives: in variables, and in a file.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "src/config/parser.hpp"
#include "streampool/device.hpp"

namespace streampool::config {

inline constexpr std::size_t kMaxFileSize = 64 * engine::kKiB;

/// One list for each source, as it is now, the weakest first. Throws Error, which names the source.
std::vector<std::vector<Setting>> read_environment(Backend backend);

/// A device's size as it was typed, in `source`. Throws Error, which names that.
std::size_t parse_memory_size(std::string_view text, std::string_view source);
/// The size that STREAMPOOL_SIM_MEMORY gives simulated devices. Throws Error, which names it.
std::optional<std::size_t> read_simulated_memory();

}  // namespace streampool::config
