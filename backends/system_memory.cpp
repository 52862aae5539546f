#include "backends/system_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <limits>
#include <optional>
#include <string_view>

#include "backends/control_groups.hpp"

namespace streampool {
namespace {

struct CgroupLayout {
  std::string_view controller;
  const char* limit_file;
  const char* usage_file;
  std::string_view active_cache_key;
  std::string_view inactive_cache_key;
};

constexpr CgroupLayout kCgroupV1{.controller = "memory",
                                 .limit_file = "/memory.limit_in_bytes",
                                 .usage_file = "/memory.usage_in_bytes",
                                 .active_cache_key = "total_active_file",
                                 .inactive_cache_key = "total_inactive_file"};
constexpr CgroupLayout kCgroupV2{.controller = "",
                                 .limit_file = "/memory.max",
                                 .usage_file = "/memory.current",
                                 .active_cache_key = "active_file",
                                 .inactive_cache_key = "inactive_file"};

/// Empty also for "max", which stands for no limit.
std::optional<std::size_t> read_number(const std::string& path) {
  std::size_t value = 0;
  return std::ifstream(path) >> value ? std::optional(value) : std::nullopt;
}

/// From a file of "key number" lines.
std::optional<std::size_t> read_field(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  std::string name;
  for (std::size_t value = 0; file >> name >> value;) {
    if (name == key) {
      return value;
    }
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

engine::MemoryInfo machine_memory(const std::string& root) {
  const std::string meminfo = root + "/proc/meminfo";
  const std::optional<std::size_t> available_kib = read_field(meminfo, "MemAvailable:");
  const std::optional<std::size_t> total_kib = read_field(meminfo, "MemTotal:");
  if (available_kib && total_kib) {
    return {.free_bytes = *available_kib * engine::kKiB, .total_bytes = *total_kib * engine::kKiB};
  }
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return {.free_bytes = static_cast<std::size_t>(sysconf(_SC_AVPHYS_PAGES)) * page,
          .total_bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page};
}

void narrow_to_group(const std::string& folder, const CgroupLayout& layout,
                     engine::MemoryInfo& memory) {
  const std::optional<std::size_t> limit = read_number(folder + layout.limit_file);
  if (!limit) {
    return;
  }
  // Usage includes cached files, which the kernel drops on demand.
  const std::string stat = folder + "/memory.stat";
  const std::size_t cache = read_field(stat, layout.active_cache_key).value_or(0) +
                            read_field(stat, layout.inactive_cache_key).value_or(0);
  const std::size_t usage = read_number(folder + layout.usage_file).value_or(0);
  const std::size_t held = engine::less_or_zero(usage, cache);
  memory.free_bytes = std::min(memory.free_bytes, engine::less_or_zero(*limit, held));
  memory.total_bytes = std::min(memory.total_bytes, *limit);
}

}  // namespace

engine::MemoryInfo system_memory(const std::string& root) {
  engine::MemoryInfo memory = machine_memory(root);
  for (const CgroupLayout& layout : {kCgroupV1, kCgroupV2}) {
    for (const std::string& folder : control_group_folders(root, layout.controller)) {
      narrow_to_group(folder, layout, memory);
    }
  }
  return memory;
}

}  // namespace streampool
