#include "src/trace/measure.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "src/trace/allocator.hpp"
#include "src/trace/player.hpp"

namespace streampool::trace {
namespace {

void note_pass(int pass, const Trace& trace, const Pool& pool, Measurement& measurement) {
  const PoolStats stats = pool.stats();
  if (pass == 1 || !trace.is_recording) measurement.peak_reserved_bytes = stats.peak_reserved_bytes;
  if (is_warm(pass, trace)) {
    measurement.warm_driver_calls += stats.driver_calls - measurement.driver_calls;
  }
  measurement.driver_calls = stats.driver_calls;
  measurement.waits = stats.waits;
}

}  // namespace

Measurement measure(const Trace& trace, const Pool& pool) {
  if (trace.is_recording) return measure_with_player(trace, pool);
  std::vector<Queue> queues;
  while (queues.size() < trace.queue_count) queues.emplace_back(pool.device());
  const PoolAllocator allocator(pool, queues);
  Measurement measurement;
  measurement.times = replay(trace, allocator, queues,
                             [&](int pass) { note_pass(pass, trace, pool, measurement); });
  return measurement;
}

Measurement measure_with_player(const Trace& trace, const Pool& pool) {
  // The last trims are those of the pool's end. They would make every pass a cold one.
  const auto last_alloc = std::ranges::find(trace.operations.rbegin(), trace.operations.rend(),
                                            Action::alloc, &Operation::action);
  const std::span body(trace.operations.begin(), last_alloc.base());
  const std::span tail(last_alloc.base(), trace.operations.end());
  Player player(trace, pool);
  const auto play = [&] {
    for (const Operation& operation : body) player.apply(operation);
    for (const Operation& operation : tail) {
      if (operation.action != Action::trim) player.apply(operation);
    }
  };
  Measurement measurement;
  measurement.times = time_passes(trace, play, [&](int pass) {
    player.rewind();
    note_pass(pass, trace, pool, measurement);
  });
  return measurement;
}

}  // namespace streampool::trace
