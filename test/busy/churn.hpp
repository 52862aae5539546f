// Random work from several threads, which run far ahead of their queues. Every block that is used
// is filled and later checked, in queue order.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "test/busy/allocator.hpp"
#include "test/busy/kernels.hpp"

namespace streampool::test {

struct Workload {
  int threads = 0;
  /// Apart from those that all threads use, and CUDA's per-thread stream.
  std::size_t queues_per_thread = 2;
  int rounds = 0;
  /// Further rounds follow until so much time has passed.
  std::chrono::seconds duration{0};
  int blocks_per_round = 0;
  /// A thread waits for its queues only when they are this far behind.
  std::size_t rounds_ahead = 0;
  std::size_t largest_block = 0;
  /// Live blocks stay close to this, and never pass it.
  std::size_t live_bytes = 0;
  /// Whether queues are dropped and replaced with work pending.
  bool drops_queues = false;
  std::uint32_t seed = 0;
};

struct ChurnCounts {
  std::uint64_t allocations = 0;
  std::uint64_t refusals = 0;
  std::uint64_t misaligned = 0;
  std::uint64_t reuses_across_queues = 0;
  std::uint64_t bytes_to_check = 0;
  /// Rounds that the host finished before its queues had finished the round before.
  std::uint64_t rounds_run_ahead = 0;
  std::uint64_t queues_dropped_busy = 0;
  std::size_t peak_live_bytes = 0;
};

/// Frees all its blocks, and returns with work still pending.
ChurnCounts churn(const Workload& workload, Allocator& allocator, Kernels& kernels);

}  // namespace streampool::test
