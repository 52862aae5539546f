#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <span>
#include <vector>

#include "src/trace/allocator.hpp"
#include "src/trace/trace.hpp"
#include "streampool/queue.hpp"

namespace streampool::trace {

/// How often a trace is replayed. The first half of the passes count as cold, since the second
/// starts from what the first left cached, and may still grow the pool. A long trace warms the pool
/// up in one pass.
inline int pass_count(const Trace& trace) { return trace.operations.size() > 2'000'000 ? 2 : 4; }

inline bool is_warm(int pass, const Trace& trace) { return pass > pass_count(trace) / 2; }

struct ReplayTimes {
  double first_pass_ms = 0;
  double warm_ns_per_op = 0;
};

/// Times a call of `play` for each pass. After each, off the clock, it calls `after_pass` with the
/// number of passes done.
ReplayTimes time_passes(const Trace& trace, std::invocable auto play,
                        std::invocable<int> auto after_pass) {
  using Clock = std::chrono::steady_clock;
  const int passes = pass_count(trace);
  const double warm_ops = static_cast<double>(trace.operations.size()) * passes / 2;
  ReplayTimes times;
  for (int pass = 1; pass <= passes; ++pass) {
    const auto start = Clock::now();
    play();
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    if (pass == 1) times.first_pass_ms = std::chrono::duration<double, std::milli>(elapsed).count();
    if (is_warm(pass, trace)) times.warm_ns_per_op += elapsed.count() / warm_ops;
    after_pass(pass);
  }
  return times;
}

/// `blocks` holds the live blocks by slot.
void apply(std::span<const Operation> operations, Allocator auto& allocator,
           std::span<void*> blocks) {
  for (const Operation& operation : operations) {
    void*& block = blocks[operation.slot];
    if (operation.action == Action::alloc) {
      block = allocator.allocate(operation.bytes, operation.queue);
    } else {
      allocator.deallocate(block, operation.bytes, operation.queue, operation.crosses_queues);
    }
  }
}

/// Runs the passes of `trace`, which is no recording. After each pass, off the clock, it frees the
/// leftovers, synchronizes the allocator's `queues`, and calls `after_pass` as above.
ReplayTimes replay(const Trace& trace, Allocator auto& allocator, std::span<const Queue> queues,
                   std::invocable<int> auto after_pass) {
  std::vector<void*> blocks(trace.slot_count);
  return time_passes(
      trace, [&] { apply(trace.operations, allocator, blocks); },
      [&](int pass) {
        apply(trace.leftovers, allocator, blocks);
        for (const Queue& queue : queues) queue.synchronize();
        after_pass(pass);
      });
}

/// A recording's allocs and frees alone, which any Allocator can replay. Synchronous calls get a
/// queue of their own.
inline Trace blocks_only(Trace trace) {
  std::erase_if(trace.operations, [](const Operation& operation) {
    return operation.action != Action::alloc && operation.action != Action::free;
  });
  const auto host_queue = static_cast<std::uint16_t>(trace.queue_count);
  for (std::vector<Operation>* operations : {&trace.operations, &trace.leftovers}) {
    for (Operation& operation : *operations) {
      if (operation.queue != kHost) continue;
      operation.queue = host_queue;
      trace.queue_count = host_queue + 1U;
    }
  }
  trace.is_recording = false;
  return trace;
}

}  // namespace streampool::trace
