// A pool's calls on any queue, with their checks. Pool and the free functions both end here.
#pragma once

#include <cstddef>

#include "src/runtime/managed_pool.hpp"
#include "src/runtime/queue_state.hpp"

namespace streampool::detail {

/// Null for size 0.
void* allocate_on(ManagedPool& pool, std::size_t size, const QueueState& queue,
                  std::size_t alignment);
/// The same, where the warm path has looked in `cache` and found no block.
void* allocate_uncached(ManagedPool& pool, std::size_t size, engine::QueueCache& cache,
                        std::size_t alignment);
/// For a request that `needs_memory`.
void* allocate_on_host(ManagedPool& pool, std::size_t size, std::size_t alignment);
// These two do nothing in an inherited pool.
void deallocate_on(ManagedPool& pool, engine::Address block, const QueueState& queue);
void record_use_on(ManagedPool& pool, engine::Address block, const QueueState& queue);

}  // namespace streampool::detail
