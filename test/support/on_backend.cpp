#include "test/support/on_backend.hpp"

#include <cstdlib>

namespace streampool::test {

void OnBackend::SetUp() {
  // By default streams share 8 hardware queues, and one that is stalled holds up others.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  if (const BackendInfo info = backend_info(GetParam()); info.device_count == 0) {
    GTEST_SKIP() << "no " << to_string(GetParam()) << " device: " << info.detail;
  }
}

}  // namespace streampool::test
