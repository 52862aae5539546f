#include "backends/cuda/machine_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace streampool::cuda {
namespace {

std::size_t bytes_of_pages(int which) {
  return static_cast<std::size_t>(sysconf(which)) * static_cast<std::size_t>(getpagesize());
}

/// Unlike the count of free pages, this includes cached files, which the kernel drops on demand.
std::optional<std::size_t> available_bytes() {
  std::ifstream file("/proc/meminfo");
  std::string name;
  for (std::size_t kib = 0; file >> name >> kib;) {
    if (name == "MemAvailable:") {
      return kib * engine::kKiB;
    }
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

}  // namespace

engine::MemoryInfo machine_memory() {
  const std::size_t total = bytes_of_pages(_SC_PHYS_PAGES);
  const std::size_t available = available_bytes().value_or(bytes_of_pages(_SC_AVPHYS_PAGES));
  return {.free_bytes = std::min(available, total), .total_bytes = total};
}

}  // namespace streampool::cuda
