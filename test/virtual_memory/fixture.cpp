#include "test/virtual_memory/fixture.hpp"

#include <chrono>
#include <thread>

namespace streampool::test {

SlowWork::SlowWork(const Queue& queue) {
  queue.submit([is_done = is_done_] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    *is_done = true;
  });
}

void OnDevice::SetUp() {
  OnBackend::SetUp();
  if (IsSkipped()) return;
  const VirtualMemoryInfo info = virtual_memory_info(device());
  if (!info.supported) GTEST_SKIP() << device().name() << " cannot map";
  granule = info.minimum_granularity;
  usage_.emplace(device());
}

}  // namespace streampool::test
