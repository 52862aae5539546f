// Work on real bytes, in queue order: kernels on CUDA, and tasks on the host.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "streampool/device.hpp"

namespace streampool::test {

/// Memory, and the number of the pattern that it should hold.
struct Contents {
  void* data = nullptr;
  std::size_t size = 0;
  std::uint32_t pattern = 0;
};

struct Tally {
  std::uint64_t checked_bytes = 0;
  std::uint64_t wrong_bytes = 0;
};

/// `queue` is a native handle. Every call is thread-safe, and only `finish` waits.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual void fill(void* queue, const Contents& contents) = 0;
  virtual void check(void* queue, const Contents& contents) = 0;
  virtual void delay(void* queue, std::chrono::nanoseconds duration) = 0;
  /// Waits for every queue of the device, destroyed ones included, and counts all checks so far.
  virtual Tally finish() = 0;
};

std::unique_ptr<Kernels> make_cuda_kernels(const Device& device);
/// Each fill or check starts while the kernel before it still runs, and waits for that one only
/// before it touches memory. Null below sm_90, which has no programmatic dependent launch.
std::unique_ptr<Kernels> make_dependent_cuda_kernels(const Device& device);
std::unique_ptr<Kernels> make_host_kernels(const Device& device);

inline std::unique_ptr<Kernels> make_kernels(const Device& device) {
  return device.backend() == Backend::cuda ? make_cuda_kernels(device) : make_host_kernels(device);
}

}  // namespace streampool::test
