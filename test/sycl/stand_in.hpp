// Takes the place of SYCL's virtual memory, which the CPU lacks, with real mappings that its
// kernels can use. It aborts on a call that the extension leaves undefined.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace streampool::test {

struct StandIn {
  /// Whether the device poses as CUDA's. Otherwise a page can be at only one address.
  bool is_cuda = false;
  /// Whether it poses as a GPU whose shared memory only one side may use at a time.
  bool migrates_shared_memory = false;
  bool refuses_to_reserve = false;
  std::size_t memory_size = SIZE_MAX;

  std::size_t physical_bytes = 0;
  std::size_t reservations = 0;
  std::size_t mappings = 0;
};
inline StandIn stand_in;

/// Runs `action` while SYCL's library cannot be executed, so that any call of it is a crash. That
/// leaves out `queue::ext_oneapi_get_state`, which this program defines.
void without_sycl(const std::function<void()>& action);

}  // namespace streampool::test
