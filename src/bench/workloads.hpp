// The measured loops. Every allocator goes through the same ones, and an iteration is one
// allocation and one free.
#pragma once

#include <benchmark/benchmark.h>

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
#include "src/bench/handoff.hpp"
#include "src/bench/testbed.hpp"
#include "src/trace/allocator.hpp"

namespace streampool::bench {

using trace::Allocator;

inline constexpr std::size_t kWarmUpPairs = 4096;

void pair(Allocator auto& allocator, std::size_t bytes, std::size_t queue) {
  void* const block = allocator.allocate(bytes, queue);
  allocator.deallocate(block, bytes, queue, /*crosses_queues=*/false);
}

/// Times `work(rounds)` as a whole, where a round is `pairs_per_round` pairs over all threads.
/// Google Benchmark's own threads report their mean time, which flatters an unfair lock.
inline void time_rounds(benchmark::State& state, std::size_t pairs_per_round,
                        const std::function<void(std::size_t)>& work) {
  work(kWarmUpPairs / pairs_per_round);
  const std::size_t rounds = static_cast<std::size_t>(state.max_iterations) / pairs_per_round + 1;
  const auto pairs = static_cast<benchmark::IterationCount>(rounds * pairs_per_round);
  while (state.KeepRunningBatch(pairs)) {
    work(rounds);
  }
}

void run_pairs(benchmark::State& state, Allocator auto& allocator, std::size_t bytes) {
  for (std::size_t count = 0; count < kWarmUpPairs; ++count) {
    pair(allocator, bytes, 0);
  }
  for ([[maybe_unused]] auto iteration : state) {
    pair(allocator, bytes, 0);
  }
}

/// Replaces one of 256 live blocks at random. Sizes are log-uniform from 256 B to 4 MiB.
void run_random_sizes(benchmark::State& state, Allocator auto& allocator) {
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
  for (std::size_t count = 0; count < 2 * kSteps; ++count) {
    replace_one();
  }
  for ([[maybe_unused]] auto iteration : state) {
    replace_one();
  }
  for (const Block& block : blocks) {
    release(block);
  }
}

/// 256 B pairs on `threads` threads, with a queue each.
void run_threads(benchmark::State& state, Allocator auto& allocator, const Testbed& testbed,
                 std::size_t threads) {
  time_rounds(state, threads, [&](std::size_t rounds) {
    testbed.run_threads(threads, [&allocator, rounds](std::size_t queue) {
      for (std::size_t round = 0; round < rounds; ++round) {
        pair(allocator, 256, queue);
      }
    });
  });
}

/// One thread allocates 64 KiB blocks on one queue, and another frees them on a second. As in any
/// correct pipeline, the second queue waits for the first: here, once a batch.
void run_producer_consumer(benchmark::State& state, Allocator auto& allocator, Testbed& testbed) {
  constexpr std::size_t kBytes = 65536;
  constexpr std::size_t kProducer = 0;
  constexpr std::size_t kConsumer = 1;
  const std::span<const Queue> queues = testbed.queues(2);

  const auto fill = [&](Handoff::Batch& batch) {
    for (void*& block : batch) {
      block = allocator.allocate(kBytes, kProducer);
    }
  };
  const auto drain = [&](Handoff::Batch& batch) {
    queues[kConsumer].wait(queues[kProducer]);
    for (void* block : batch) {
      allocator.deallocate(block, kBytes, kConsumer, true);
    }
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
void run_tail(benchmark::State& state, Allocator auto& allocator, const Testbed& testbed) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t kGrowthBlock = std::size_t{16} << 20;
  const std::size_t growth =
      std::min(std::size_t{8} << 30, testbed.device().memory_info().free_bytes / 4);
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
    for (const std::size_t bytes : {std::size_t{256}, std::size_t{1} << 20}) {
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

}  // namespace streampool::bench
