#include "test/support/driver_usage.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "test/support/on_backend.hpp"

namespace streampool::test {
namespace {

/// The host's free memory moves with every other process, but its pages all lie in memory files.
std::size_t bytes_in_memory_files() {
  std::size_t bytes = 0;
  std::set<ino_t> seen;  // Sharing opens a file again for a moment.
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code error;
    struct stat status {};
    if (read_symlink(descriptor.path(), error).string().starts_with("/memfd:streampool") &&
        stat(descriptor.path().c_str(), &status) == 0 && seen.insert(status.st_ino).second) {
      bytes += static_cast<std::size_t>(status.st_blocks) * S_BLKSIZE;
    }
  }
  return bytes;
}

std::size_t used_bytes(const Device& device) {
  if (device.backend() == Backend::host) return bytes_in_memory_files();
  const MemoryInfo info = device.memory_info();
  return info.total_bytes - info.free_bytes;
}

}  // namespace

DriverUsage::DriverUsage(const Device& device)
    : device_(device), used_at_start_(used_bytes(device)) {}

std::ptrdiff_t DriverUsage::bytes() const {
  return static_cast<std::ptrdiff_t>(used_bytes(device_) - used_at_start_);
}

testing::AssertionResult DriverUsage::is_about(std::size_t expected) const {
  // CUDA counts its own page tables and streams too, and the kernel may use huge pages.
  const std::size_t slack = device_.backend() == Backend::cuda   ? 16 * kMebibyte
                            : device_.backend() == Backend::host ? 4 * kMebibyte
                                                                 : 0;
  const std::ptrdiff_t held = bytes();
  if (std::cmp_less_equal(std::abs(held - static_cast<std::ptrdiff_t>(expected)), slack)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it holds " << held << " bytes, not " << expected;
}

}  // namespace streampool::test
