#include "src/bench/suite.hpp"

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <string>

#include "src/bench/workloads.hpp"

namespace streampool::bench {
namespace {

void describe_setting(const Device& device) {
  benchmark::AddCustomContext("backend", std::string(to_string(device.backend())));
  benchmark::AddCustomContext("device", device.name());
  for (const char* variable : {"STREAMPOOL_CONF", "STREAMPOOL_CONF_FILE", "PYTORCH_ALLOC_CONF",
                               "PYTORCH_CUDA_ALLOC_CONF", "RMM_RESOURCE"}) {
    if (const char* value = std::getenv(variable)) benchmark::AddCustomContext(variable, value);
  }
}

}  // namespace

void register_suite(const Suite& suite) {
  const Device& device = suite.device;
  // Never destroyed: PyTorch and `streams_outlive_pool` both need streams to last.
  static Testbed& testbed = *new Testbed(device);

  describe_setting(device);
  add_allocator("streampool", suite, testbed,
                [device](Queues queues) { return trace::PoolAllocator(Pool(device), queues); });
  if (device.backend() == Backend::host) add_host_peers(suite, testbed);
  if (device.backend() == Backend::cuda) add_cuda_peers(suite, testbed);
  add_features(testbed);
}

}  // namespace streampool::bench
