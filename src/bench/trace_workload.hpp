#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstddef>
#include <span>

#include "src/bench/testbed.hpp"
#include "src/trace/replay.hpp"
#include "src/trace/trace.hpp"

namespace streampool::bench {

/// Replays `trace` on a new allocator from `make(queues)`. The time is a warm operation's.
///
/// The footprint is peak memory over peak live bytes. On CUDA it is read from the driver between
/// passes, which finds the peak because these allocators keep what they take. Elsewhere only a Pool
/// reports one: a malloc returns memory as it goes, and its untouched pages are never resident.
void run_replay(benchmark::State& state, const auto& make, Testbed& testbed,
                const trace::Trace& trace) {
  const Device& device = testbed.device();
  const std::span<const Queue> queues = testbed.queues(trace.queue_count);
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

}  // namespace streampool::bench
