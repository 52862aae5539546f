#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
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

inline bool is_alloc_or_free(const Operation& operation) {
  return operation.action == Action::alloc || operation.action == Action::free;
}

struct ReplayTimes {
  double first_pass_ms = 0;
  double warm_ns_per_op = 0;
};

/// Rounded up, so that a trace of one operation has it in the first.
inline std::size_t operations_through_quarter(const Trace& trace, std::size_t quarter) {
  return ((trace.operations.size() * quarter) + 3) / 4;
}

inline std::size_t operations_through_last_alloc(const Trace& trace) {
  const auto last = std::ranges::find(trace.operations.rbegin(), trace.operations.rend(),
                                      Action::alloc, &Operation::action);
  return static_cast<std::size_t>(last.base() - trace.operations.begin());
}

/// Times `play` on the operations of each pass. Off the clock, it calls `between_quarters` three
/// times in the first pass, and `after_pass` with the number of passes done.
ReplayTimes time_passes(const Trace& trace, std::invocable<std::span<const Operation>> auto play,
                        std::invocable<int> auto after_pass,
                        const std::function<void()>& between_quarters) {
  using Clock = std::chrono::steady_clock;
  const auto time = [&](std::size_t first, std::size_t end) {
    const auto start = Clock::now();
    play(std::span(trace.operations).subspan(first, end - first));
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  };
  ReplayTimes times;
  for (std::size_t quarter = 0; quarter < 4; ++quarter) {
    if (quarter != 0) between_quarters();
    times.first_pass_ms += time(operations_through_quarter(trace, quarter),
                                operations_through_quarter(trace, quarter + 1)) /
                           1e6;
  }
  after_pass(1);
  const int passes = pass_count(trace);
  const double warm_ops = static_cast<double>(trace.operations.size()) * passes / 2;
  for (int pass = 2; pass <= passes; ++pass) {
    const double nanoseconds = time(0, trace.operations.size());
    if (is_warm(pass, trace)) times.warm_ns_per_op += nanoseconds / warm_ops;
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

/// Runs the passes of `trace`, which has only allocs and frees. After each pass, off the clock, it
/// frees the leftovers, synchronizes the allocator's `queues`, and calls `after_pass`. Both that
/// and `between_quarters` are as above.
ReplayTimes replay(
    const Trace& trace, Allocator auto& allocator, std::span<const Queue> queues,
    std::invocable<int> auto after_pass, const std::function<void()>& between_quarters = [] {}) {
  std::vector<void*> blocks(trace.slot_count);
  return time_passes(
      trace, [&](std::span<const Operation> operations) { apply(operations, allocator, blocks); },
      [&](int pass) {
        apply(trace.leftovers, allocator, blocks);
        for (const Queue& queue : queues) queue.synchronize();
        after_pass(pass);
      },
      between_quarters);
}

/// A recording's allocs and frees alone, which any Allocator can replay. Synchronous calls get a
/// queue of their own.
inline Trace blocks_only(Trace trace) {
  std::erase_if(trace.operations, std::not_fn(is_alloc_or_free));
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
