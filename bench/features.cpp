#include "bench/features.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <vector>

#include "bench/workloads.hpp"
#include "streampool/streampool.hpp"

namespace streampool::bench {
namespace {

using benchmark::State;

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::size_t kCopyBytes = 256 * kMiB;
/// About 50 MB of trace.
constexpr benchmark::IterationCount kRecordedPairs = 1'000'000;

void run_pairs_on(State& state, const Pool& pool, Testbed& testbed, std::size_t bytes) {
  trace::PoolAllocator allocator(pool, testbed.queues(1));
  run_pairs(state, allocator, bytes);
  testbed.synchronize();
  state.SetItemsProcessed(state.iterations());
}

void run_recorded_pairs(State& state, Testbed& testbed) {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("streampool-bench-{}", getpid());
  create_directory(folder);
  run_pairs_on(
      state, Pool(testbed.device(), fmt::format("record=\"{}\"", (folder / "trace.csv").string())),
      testbed, 256);
  remove_all(folder);
}

void run_copies(State& state, Testbed& testbed, const void* source) {
  const Queue queue = testbed.queues(1).front();
  const Buffer target(Pool(testbed.device()), kCopyBytes, queue);
  const auto copy = [&] {
    queue.copy(target.data(), source, kCopyBytes);
    queue.synchronize();
  };
  copy();
  for ([[maybe_unused]] auto iteration : state) copy();
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(kCopyBytes));
}

void add_copies(Testbed& testbed) {
  const auto add = [&](std::string_view source, const std::function<void(State&)>& run) {
    testbed.add_benchmark(fmt::format("copy/{}", source), run)->UseRealTime();
  };
  add("ordinary",
      [&](State& state) { run_copies(state, testbed, std::vector<char>(kCopyBytes, 1).data()); });
  add("imported", [&](State& state) {
    const std::vector<char> memory(kCopyBytes, 1);
    try {
      const HostImport imported(testbed.device(), memory.data(), memory.size());
      run_copies(state, testbed, memory.data());
    } catch (const Error& error) {
      state.SkipWithError(error.what());
    }
  });
  add("pinned", [&](State& state) {
    const Queue queue = testbed.queues(1).front();
    const Buffer pinned(Pool(testbed.device(), MemoryKind::host), kCopyBytes, queue);
    queue.memset(pinned.data(), 1, kCopyBytes);
    run_copies(state, testbed, pinned.data());
  });
}

}  // namespace

void register_features(Testbed& testbed) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host, MemoryKind::shared}) {
    if (!testbed.device().supports(kind)) continue;
    for (const std::size_t bytes : {std::size_t{256}, kMiB}) {
      testbed.add_benchmark(fmt::format("kind/{}/{}", to_string(kind), bytes),
                            [&testbed, kind, bytes](State& state) {
                              run_pairs_on(state, Pool(testbed.device(), kind), testbed, bytes);
                            });
    }
  }
  testbed.add_benchmark("recorded/256", [&](State& state) { run_recorded_pairs(state, testbed); })
      ->Iterations(kRecordedPairs);
  add_copies(testbed);
}

}  // namespace streampool::bench
