#include <fmt/core.h>

#include <exception>
#include <string>

#include "src/backend/traits.hpp"
#include "src/base/format_bytes.hpp"
#include "src/cli/commands.hpp"
#include "streampool/device.hpp"

namespace streampool::cli {
namespace {

// One busy or broken device must not hide the others.
std::string describe_device(Backend backend, int ordinal) {
  try {
    const Device device(backend, ordinal);
    const MemoryInfo memory = device.memory_info();
    return fmt::format("{}, {} free of {}{}", device.name(), format_bytes(memory.free_bytes),
                       format_bytes(memory.total_bytes),
                       detail::traits_of(backend).is_simulated ? " (simulated)" : "");
  } catch (const std::exception& error) {
    return fmt::format("unavailable: {}", error.what());
  }
}

}  // namespace

void run_info() {
  for (const Backend backend : detail::kBackends) {
    if (detail::traits_of(backend).is_program_defined) continue;
    const BackendInfo info = backend_info(backend);
    fmt::print("{:<12}{}{}\n", to_string(backend), info.device_count == 0 ? "unavailable: " : "",
               info.detail);
    for (int ordinal = 0; ordinal < info.device_count; ++ordinal) {
      fmt::print("{:<12}device {}: {}\n", "", ordinal, describe_device(backend, ordinal));
    }
  }
}

}  // namespace streampool::cli
