#include "src/api/queue_calls.hpp"

#include "src/api/allocation.hpp"
#include "src/base/errors.hpp"

namespace streampool::detail {

[[gnu::flatten]] void* allocate_on(ManagedPool& pool, std::size_t size, const QueueState& queue,
                                   std::size_t alignment) try {
  if (!needs_memory(size, alignment)) return nullptr;
  pool.check_serves(*queue.device());
  const ResolvedQueue on = queue.resolve();
  return block_or_throw(on.is_capturing ? pool.allocate(size, alignment, on.capturing())
                                        : pool.allocate(size, alignment, on.timeline),
                        pool, size);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

[[gnu::flatten]] void* allocate_uncached(ManagedPool& pool, std::size_t size,
                                         engine::QueueCache& cache, std::size_t alignment) try {
  if (!needs_memory(size, alignment)) return nullptr;
  return block_or_throw(pool.allocate_uncached(size, alignment, cache), pool, size);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

[[gnu::flatten]] void deallocate_on(ManagedPool& pool, engine::Address block,
                                    const QueueState& queue) try {
  if (pool.is_inherited()) return;
  pool.check_serves(*queue.device());
  const ResolvedQueue on = queue.resolve();
  on.is_capturing ? pool.deallocate(block, on.capturing()) : pool.deallocate(block, on.timeline);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

void record_use_on(ManagedPool& pool, engine::Address block, const QueueState& queue) try {
  if (pool.is_inherited()) return;
  pool.check_usable_by(*queue.device());
  const ResolvedQueue on = queue.resolve();
  on.is_capturing ? pool.record_use(block, on.capturing()) : pool.record_use(block, on.timeline);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

void* allocate_on_host(ManagedPool& pool, std::size_t size, std::size_t alignment) try {
  return block_or_throw(pool.allocate(size, alignment, pool.home().engine().timelines().host()),
                        pool, size);
} catch (const engine::Failure& failure) {
  throw_public(failure);
}

}  // namespace streampool::detail
