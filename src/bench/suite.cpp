#include "src/bench/suite.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "src/bench/cuda_peers.hpp"
#include "src/bench/features.hpp"
#include "src/bench/host_peers.hpp"
#include "src/bench/shim_peer.hpp"
#include "src/bench/testbed.hpp"
#include "src/bench/trace_workload.hpp"
#include "src/bench/umf_peer.hpp"
#include "src/bench/workloads.hpp"

namespace streampool::bench {
namespace {

using benchmark::State;
using Queues = std::span<const Queue>;

constexpr std::size_t kMiB = std::size_t{1} << 20;

// `make(queues)` gives a new allocator, which returns its memory when it is destroyed.
void add_allocator(std::string_view name, const Suite& suite, Testbed& testbed, auto make) {
  // First, while the process is fresh.
  if (suite.trace) {
    testbed
        .add_benchmark(fmt::format("replay/{}", name),
                       [&, make](State& state) { run_replay(state, make, testbed, *suite.trace); })
        ->Iterations(1)
        ->UseManualTime();
  }

  const auto add = [&](const std::string& full_name, std::size_t queue_count, auto workload) {
    return testbed.add_benchmark(full_name, [&testbed, make, queue_count, workload](State& state) {
      auto allocator = make(testbed.queues(queue_count));
      workload(state, allocator);
      testbed.synchronize();
      state.SetItemsProcessed(state.iterations());
    });
  };
  for (const std::size_t bytes : {std::size_t{256}, kMiB, 64 * kMiB}) {
    add(fmt::format("pair/{}/{}", name, bytes), 1,
        [bytes](State& state, auto& allocator) { run_pairs(state, allocator, bytes); });
  }
  add(fmt::format("random/{}", name), 1,
      [](State& state, auto& allocator) { run_random_sizes(state, allocator); });
  for (const std::size_t threads : {1U, 8U}) {
    add(fmt::format("threads/{}/{}", name, threads), threads,
        [&testbed, threads](State& state, auto& allocator) {
          run_threads(state, allocator, testbed, threads);
        })
        ->UseRealTime();
  }
  add(fmt::format("producer_consumer/{}", name), 2, [&testbed](State& state, auto& allocator) {
    run_producer_consumer(state, allocator, testbed);
  })->UseRealTime();
  add(fmt::format("tail/{}", name), 2, [&testbed](State& state, auto& allocator) {
    run_tail(state, allocator, testbed);
  })->Iterations(1);
}

void leave_out(std::string_view name, std::string_view reason) {
  fmt::print(stderr, "{} is left out: {}\n", name, reason);
}

void add_host_peers(const Suite& suite, Testbed& testbed) {
  const auto add_malloc = [&](std::string_view name, const char* library_name) {
    try {
      const MallocPeer peer{SharedLibrary(library_name)};
      add_allocator(name, suite, testbed, [peer](Queues /*queues*/) { return peer; });
    } catch (const Error& error) {
      leave_out(name, error.what());
    }
  };
  add_malloc("jemalloc", MallocPeer::kJemalloc);
  add_malloc("glibc", MallocPeer::kGlibc);

  try {
    const SharedLibrary umf(UmfPeer::kLibrary);
    add_allocator("umf", suite, testbed, [umf](Queues /*queues*/) { return UmfPeer(umf); });
  } catch (const Error& error) {
    leave_out("umf", error.what());
  }
}

void add_cuda_peers(const Suite& suite, Testbed& testbed) {
  const Device& device = suite.device;
  add_allocator("streampool_c", suite, testbed,
                [device](Queues queues) { return CFunctions(device, queues); });

  if (DriverPoolPeer::is_supported(device)) {
    add_allocator("cuMemAllocAsync", suite, testbed,
                  [device](Queues queues) { return DriverPoolPeer(device, queues); });
  } else {
    leave_out("cuMemAllocAsync", "the device has no memory pools");
  }

  if (suite.peer_shim) {
    // Given a bare file name, dlopen would search the system's folders instead.
    const SharedLibrary shim(std::filesystem::absolute(*suite.peer_shim));
    ShimPeer::start(shim, device);
    add_allocator("peer", suite, testbed, [shim](Queues queues) { return ShimPeer(shim, queues); });
  }
}

void describe_setting(const Device& device) {
  benchmark::AddCustomContext("backend", std::string(to_string(device.backend())));
  benchmark::AddCustomContext("device", device.name());
  for (const char* variable : {"STREAMPOOL_CONF", "STREAMPOOL_CONF_FILE", "PYTORCH_ALLOC_CONF",
                               "PYTORCH_CUDA_ALLOC_CONF", "RMM_RESOURCE"}) {
    if (const char* value = std::getenv(variable)) {
      benchmark::AddCustomContext(variable, value);
    }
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
  if (device.backend() == Backend::host) {
    add_host_peers(suite, testbed);
  }
  if (device.backend() == Backend::cuda) {
    add_cuda_peers(suite, testbed);
  }
  register_features(testbed);
}

}  // namespace streampool::bench
