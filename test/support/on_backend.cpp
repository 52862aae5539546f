#include "test/support/on_backend.hpp"

#include <cstdlib>

namespace streampool::test {

void need_device(Backend backend) {
  // By default streams share 8 hardware queues, and one that is stalled holds up others.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  if (const BackendInfo info = backend_info(backend); info.device_count == 0) {
    GTEST_SKIP() << "no " << to_string(backend) << " device: " << info.detail;
  }
}

}  // namespace streampool::test
