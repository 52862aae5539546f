// The benchmarks that compare streampool's own ways: kinds of memory, recording, growth, the C and
// C++ APIs, and copies from the host.
#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "src/bench/workloads.hpp"
#include "streampool/streampool.h"
#include "streampool/streampool.hpp"

namespace streampool::bench {
namespace {

constexpr std::size_t kCopyBytes = 256 * kMiB;
constexpr std::size_t kGrowthBytes = 256 * kMiB;
constexpr benchmark::IterationCount kGrowths = 10;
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

/// Trimming the pool again is off the clock.
void run_growth(State& state, const Pool& pool) {
  for ([[maybe_unused]] auto iteration : state) {
    void* const block = pool.allocate_sync(kGrowthBytes);
    state.PauseTiming();
    pool.deallocate_sync(block);
    pool.trim();
    state.ResumeTiming();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(kGrowthBytes));
}

void add_growth(Testbed& testbed) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
    if (!testbed.device().supports(kind)) continue;
    testbed
        .add_benchmark(
            fmt::format("growth/{}", to_string(kind)),
            [&testbed, kind](State& state) { run_growth(state, Pool(testbed.device(), kind)); })
        ->UseRealTime()
        ->Iterations(kGrowths);
  }
}

void check(int status) {
  if (status != 0) [[unlikely]] {
    throw Error(ErrorCode::driver, streampool_last_error());
  }
}

template <typename Handle>
using Owned = std::unique_ptr<Handle, streampool_status_t (*)(Handle*)>;

template <typename Handle, typename Create, typename... Arguments>
Owned<Handle> make(streampool_status_t (*release)(Handle*), Create create, Arguments... arguments) {
  Handle* handle = nullptr;
  check(create(arguments..., &handle));
  return {handle, release};
}

/// An Allocator of one queue.
template <typename Allocate, typename Free>
struct Calls {
  Allocate allocate_call;
  Free free_call;

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t /*queue*/) const {
    void* block = nullptr;
    check(allocate_call(&block, bytes));
    return block;
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t /*queue*/,
                  bool /*crosses_queues*/) const {
    check(free_call(block));
  }
};

template <typename Allocate, typename Free>
void run_calls(State& state, Allocate allocate, Free free) {
  const Calls<Allocate, Free> calls{allocate, free};
  run_pairs(state, calls, 256);
  state.SetItemsProcessed(state.iterations());
}

void run_c_pairs(State& state, const Device& same) {
  const auto device = make(streampool_device_release, streampool_device_create,
                           static_cast<streampool_backend_t>(same.backend()), same.ordinal());
  const auto queue = make(streampool_queue_release, streampool_queue_create, device.get());
  const auto pool = make(streampool_pool_release, streampool_pool_create, device.get(),
                         STREAMPOOL_MEMORY_KIND_DEVICE, "");
  run_calls(
      state,
      [pool = pool.get(), queue = queue.get()](void** block, std::size_t bytes) {
        return streampool_pool_allocate(pool, bytes, queue, STREAMPOOL_DEFAULT_ALIGNMENT, block);
      },
      [pool = pool.get(), queue = queue.get()](void* block) {
        return streampool_pool_deallocate(pool, block, queue);
      });
}

void run_look_alike_pairs(State& state, Testbed& testbed, bool is_promised) {
  auto* const stream = static_cast<CUstream_st*>(testbed.queues(1).front().native());
  if (is_promised) check(streampool_cuda_stream_promise(stream));
  run_calls(
      state,
      [stream](void** block, std::size_t bytes) {
        return streampool_cuda_malloc_async(block, bytes, stream);
      },
      [stream](void* block) { return streampool_cuda_free_async(block, stream); });
  check(streampool_cuda_stream_withdraw(stream));
  testbed.synchronize();
  testbed.device().default_pool().trim();
}

void add_interfaces(Testbed& testbed) {
  testbed.add_benchmark("api/cpp/256", [&](State& state) {
    run_pairs_on(state, Pool(testbed.device()), testbed, 256);
  });
  testbed.add_benchmark("api/c/256", [&](State& state) { run_c_pairs(state, testbed.device()); });
  if (testbed.device().backend() != Backend::cuda) return;
  testbed.add_benchmark("api/look_alike/256",
                        [&](State& state) { run_look_alike_pairs(state, testbed, false); });
  testbed.add_benchmark("api/look_alike_promised/256",
                        [&](State& state) { run_look_alike_pairs(state, testbed, true); });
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

void add_features(Testbed& testbed) {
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
  add_growth(testbed);
  add_interfaces(testbed);
  add_copies(testbed);
}

}  // namespace streampool::bench
