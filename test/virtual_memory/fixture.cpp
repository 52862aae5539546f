#include "test/virtual_memory/fixture.hpp"

#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

namespace streampool::test {
namespace {

/// The host's free memory moves with every other process, but its pages all lie in memory files.
std::size_t bytes_in_memory_files() {
  std::size_t bytes = 0;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code error;
    struct stat status {};
    if (read_symlink(descriptor.path(), error).string().starts_with("/memfd:streampool") &&
        stat(descriptor.path().c_str(), &status) == 0) {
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

testing::AssertionResult is_refused(ErrorCode code, std::string_view text,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code &&
        std::string_view(error.what()).find(text) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

SlowWork::SlowWork(const Queue& queue) {
  queue.submit([is_done = is_done_] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    *is_done = true;
  });
}

void OnDevice::SetUp() {
  if (const BackendInfo info = backend_info(GetParam()); info.device_count == 0) {
    GTEST_SKIP() << "no " << to_string(GetParam()) << " device: " << info.detail;
  }
  const VirtualMemoryInfo info = virtual_memory_info(device());
  if (!info.supported) GTEST_SKIP() << device().name() << " cannot map";
  granule = info.minimum_granularity;
  used_at_start_ = used_bytes(device());
}

testing::AssertionResult OnDevice::driver_holds(std::size_t bytes) const {
  // CUDA counts its own page tables and streams too, and the kernel may use huge pages.
  const std::size_t slack = GetParam() == Backend::cuda   ? 16 * kMebibyte
                            : GetParam() == Backend::host ? 4 * kMebibyte
                                                          : 0;
  const auto held = static_cast<long long>(used_bytes(device()) - used_at_start_);
  if (std::cmp_less_equal(std::llabs(held - static_cast<long long>(bytes)), slack)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it holds " << held << " bytes, not " << bytes;
}

}  // namespace streampool::test
