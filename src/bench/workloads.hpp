// The measured loops. Every allocator goes through the same ones, and an iteration is one
// allocation and one free.
#pragma once

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "pool/base/scope_guard.hpp"
#include "pool/base/units.hpp"
#include "src/bench/handoff.hpp"
#include "src/bench/measured_program.hpp"
#include "src/bench/suite.hpp"
#include "src/bench/testbed.hpp"
#include "src/trace/replay.hpp"
#include "streampool/error.hpp"

namespace streampool::bench {

using benchmark::State;
using engine::kMiB;
using trace::Allocator;
using Queues = std::span<const Queue>;

inline constexpr std::size_t kWarmUpPairs = 4096;

void pair(Allocator auto& allocator, std::size_t bytes, std::size_t queue) {
  void* const block = allocator.allocate(bytes, queue);
  allocator.deallocate(block, bytes, queue, /*crosses_queues=*/false);
}

/// Times `work(rounds)` as a whole, where a round is `pairs_per_round` pairs over all threads.
/// Google Benchmark's own threads report their mean time, which flatters an unfair lock.
inline void time_rounds(State& state, std::size_t pairs_per_round,
                        const std::function<void(std::size_t)>& work) {
  work(kWarmUpPairs / pairs_per_round);
  const std::size_t rounds = static_cast<std::size_t>(state.max_iterations) / pairs_per_round + 1;
  const auto pairs = static_cast<benchmark::IterationCount>(rounds * pairs_per_round);
  while (state.KeepRunningBatch(pairs)) work(rounds);
}

void run_pairs(State& state, Allocator auto& allocator, std::size_t bytes) {
  for (std::size_t count = 0; count < kWarmUpPairs; ++count) pair(allocator, bytes, 0);
  for ([[maybe_unused]] auto iteration : state) pair(allocator, bytes, 0);
}

/// Replaces one of 256 live blocks at random. Sizes are log-uniform from 256 B to 4 MiB.
void run_random_sizes(State& state, Allocator auto& allocator) {
  constexpr std::size_t kLiveBlocks = 256;
  constexpr std::size_t kSteps = 4096;
  struct Step {
    std::uint32_t slot;
    std::uint32_t bytes;
  };
  struct Block {
    void* address = nullptr;
    std::size_t bytes = 0;
  };

  std::mt19937 random;  // Unseeded: the same work for every allocator.
  std::uniform_real_distribution<double> log2_bytes(8, 22);
  std::vector<Step> steps(kSteps);
  for (Step& step : steps) {
    step = {.slot = static_cast<std::uint32_t>(random() % kLiveBlocks),
            .bytes = static_cast<std::uint32_t>(std::exp2(log2_bytes(random)))};
  }

  std::array<Block, kLiveBlocks> blocks{};
  const auto release = [&](const Block& block) {
    allocator.deallocate(block.address, block.bytes, 0, /*crosses_queues=*/false);
  };
  std::size_t next = 0;
  const auto replace_one = [&] {
    const Step& step = steps[next++ % kSteps];
    release(blocks[step.slot]);
    blocks[step.slot] = {allocator.allocate(step.bytes, 0), step.bytes};
  };
  for (std::size_t count = 0; count < 2 * kSteps; ++count) replace_one();
  for ([[maybe_unused]] auto iteration : state) replace_one();
  for (const Block& block : blocks) release(block);
}

/// 256 B pairs on `threads` threads, with a queue each.
void run_threads(State& state, Allocator auto& allocator, const Testbed& testbed,
                 std::size_t threads) {
  time_rounds(state, threads, [&](std::size_t rounds) {
    testbed.run_threads(threads, [&allocator, rounds](std::size_t queue) {
      for (std::size_t round = 0; round < rounds; ++round) pair(allocator, 256, queue);
    });
  });
}

/// One thread allocates 64 KiB blocks on one queue, and another frees them on a second. As in any
/// correct pipeline, the second queue waits for the first: here, once a batch.
void run_producer_consumer(State& state, Allocator auto& allocator, Testbed& testbed) {
  constexpr std::size_t kBytes = 65536;
  constexpr std::size_t kProducer = 0;
  constexpr std::size_t kConsumer = 1;
  const Queues queues = testbed.queues(2);

  const auto fill = [&](Handoff::Batch& batch) {
    for (void*& block : batch) block = allocator.allocate(kBytes, kProducer);
  };
  const auto drain = [&](Handoff::Batch& batch) {
    queues[kConsumer].wait(queues[kProducer]);
    for (void* block : batch) allocator.deallocate(block, kBytes, kConsumer, true);
  };
  time_rounds(state, Handoff::kBatchBlocks, [&](std::size_t batches) {
    Handoff handoff(batches);
    testbed.run_threads(2, [&](std::size_t thread) {
      if (thread == kProducer) {
        handoff.produce(fill);
      } else {
        handoff.consume(drain);
      }
    });
  });
}

/// Times each call of 256 B and 1 MiB pairs on one thread, the clock's own time included, while
/// another takes 8 GiB in blocks of 16 MiB, or a quarter of the free memory if that is less.
void run_tail(State& state, Allocator auto& allocator, const Testbed& testbed) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t kGrowthBlock = 16 * kMiB;
  const std::size_t growth =
      std::min(8 * engine::kGiB, testbed.device().memory_info().free_bytes / 4);
  std::vector<void*> grown(growth / kGrowthBlock);
  std::vector<Clock::duration> times;
  std::atomic<bool> is_warm = false;
  std::atomic<bool> has_grown = false;

  const auto grow = [&] {
    const engine::ScopeGuard growing([&] { has_grown = true; });
    is_warm.wait(false);
    for (void*& block : grown) block = allocator.allocate(kGrowthBlock, 1);
  };
  const auto time_pairs = [&] {
    for (const std::size_t bytes : {std::size_t{256}, kMiB}) {
      const Clock::time_point start = Clock::now();
      void* const block = allocator.allocate(bytes, 0);
      const Clock::time_point middle = Clock::now();
      allocator.deallocate(block, bytes, 0, /*crosses_queues=*/false);
      times.insert(times.end(), {middle - start, Clock::now() - middle});
    }
  };
  const auto time_calls = [&] {
    {
      const engine::ScopeGuard warming([&] {
        is_warm = true;
        is_warm.notify_one();
      });
      for (std::size_t count = 0; count < kWarmUpPairs; ++count) time_pairs();
      times.clear();
    }
    do time_pairs();
    while (!has_grown);
  };
  for ([[maybe_unused]] auto iteration : state) {
    testbed.run_threads(2, [&](std::size_t thread) { thread == 0 ? time_calls() : grow(); });
  }
  for (void* block : grown) allocator.deallocate(block, kGrowthBlock, 1, false);

  const auto tail = times.begin() + (std::ssize(times) * 999 / 1000);
  std::ranges::nth_element(times, tail);
  state.counters["p99.9_ns"] = std::chrono::duration<double, std::nano>(*tail).count();
  state.counters["calls"] = static_cast<double>(times.size());
  state.counters["grown_bytes"] = static_cast<double>(grown.size() * kGrowthBlock);
}

/// Replays `trace` on a new allocator from `make(queues)`. The time is a warm operation's.
///
/// The footprint is peak memory over peak live bytes. On CUDA it is read from the driver between
/// passes, which finds the peak because these allocators keep what they take. Elsewhere only a Pool
/// reports one: a malloc returns memory as it goes, and its untouched pages are never resident.
void run_replay(State& state, const auto& make, Testbed& testbed, const trace::Trace& trace) {
  const Device& device = testbed.device();
  const Queues queues = testbed.queues(trace.queue_count);
  const auto driver_free_bytes = [&device]() -> std::size_t {
    return device.backend() == Backend::cuda ? device.memory_info().free_bytes : 0;
  };

  for ([[maybe_unused]] auto iteration : state) {
    const std::size_t free_before = driver_free_bytes();
    std::size_t least_free = free_before;
    auto allocator = make(queues);
    const trace::ReplayTimes times = trace::replay(trace, allocator, queues, [&](int /*passes*/) {
      least_free = std::min(least_free, driver_free_bytes());
    });
    std::size_t peak_bytes = free_before - least_free;
    if constexpr (requires { allocator.pool(); }) {
      peak_bytes = std::max(peak_bytes, allocator.pool().stats().peak_reserved_bytes);
    }

    state.SetIterationTime(times.warm_ns_per_op * 1e-9);
    state.counters["first_pass_ms"] = times.first_pass_ms;
    state.counters["peak_live_bytes"] = static_cast<double>(trace.peak_live_bytes);
    if (peak_bytes != 0 && trace.peak_live_bytes != 0) {
      state.counters["footprint"] =
          static_cast<double>(peak_bytes) / static_cast<double>(trace.peak_live_bytes);
    }
  }
}

/// Runs `work` once on a new allocator. The time is that of all its calls, and the footprint is as
/// in a replay.
void run_once(State& state, const auto& make, Testbed& testbed, const OneOff& work) {
  const Queues queues = testbed.queues(1);
  for ([[maybe_unused]] auto iteration : state) {
    const std::size_t free_before = testbed.device().memory_info().free_bytes;
    auto allocator = make(queues);
    MeasuredProgram program(allocator, queues.front(), free_before);
    try {
      work.run(program);
      state.SetIterationTime(program.seconds());
      state.counters["peak_live_bytes"] = static_cast<double>(program.peak_bytes());
      state.counters["footprint"] = program.footprint();
    } catch (const OutOfMemory&) {
      state.SkipWithError("out of memory");
    }
    program.free_leftovers();
  }
}

/// Registers every workload for one allocator. `make(queues)` gives a new one, which returns its
/// memory when it is destroyed.
void add_allocator(std::string_view name, const Suite& suite, Testbed& testbed, auto make) {
  // First, while the process is fresh.
  if (suite.trace) {
    testbed
        .add_benchmark(fmt::format("replay/{}", name),
                       [&, make](State& state) { run_replay(state, make, testbed, *suite.trace); })
        ->Iterations(1)
        ->UseManualTime();
  }
  // Only these tell how much memory each allocator takes.
  if (const Backend backend = testbed.device().backend();
      backend == Backend::cuda || backend == Backend::sim) {
    for (const OneOff& work : kOneOffs) {
      testbed
          .add_benchmark(fmt::format("once/{}/{}", name, work.name),
                         [&, make](State& state) { run_once(state, make, testbed, work); })
          ->Iterations(1)
          ->UseManualTime()
          ->Unit(benchmark::kMillisecond);
    }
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

}  // namespace streampool::bench
