#include "src/queue_calls.hpp"

#include "src/allocation.hpp"
#include "src/capturing_calls.hpp"
#include "src/errors.hpp"

namespace streampool::detail {

using engine::CapturingQueue;
using engine::Timeline;

[[gnu::flatten]] void* allocate_on(ManagedPool& pool, std::size_t size, const QueueState& queue,
                                   std::size_t alignment) {
  if (!needs_memory(size, alignment)) return nullptr;
  return translate_errors([&] {
    pool.check_serves(*queue.device());
    return queue.with_timeline(
        [&](Timeline& timeline) { return allocate_or_throw(pool, size, alignment, timeline); },
        [&](CapturingQueue capturing) {
          return allocate_in_capture(pool, size, alignment, capturing);
        });
  });
}

[[gnu::flatten]] void deallocate_on(ManagedPool& pool, engine::Address block,
                                    const QueueState& queue) {
  if (pool.is_inherited()) return;
  translate_errors([&] {
    pool.check_serves(*queue.device());
    queue.with_timeline(
        [&](Timeline& timeline) { pool.deallocate(block, timeline); },
        [&](CapturingQueue capturing) { deallocate_in_capture(pool, block, capturing); });
  });
}

void record_use_on(ManagedPool& pool, engine::Address block, const QueueState& queue) {
  if (pool.is_inherited()) return;
  translate_errors([&] {
    pool.check_usable_by(*queue.device());
    queue.with_timeline(
        [&](Timeline& timeline) { pool.record_use(block, timeline); },
        [&](CapturingQueue capturing) { record_use_in_capture(pool, block, capturing); });
  });
}

}  // namespace streampool::detail
