// Allocating and freeing in a queue's order.
//
// While a queue records a graph, the memory has to be the graph's own, so these calls are Intel's.
#pragma once

#include <cstddef>
#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <sycl/sycl.hpp>

#include "streampool/adapter_support.hpp"
#include "streampool/sycl/command_frees.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/memory_pool.hpp"
#include "streampool/sycl/queue_table.hpp"

namespace streampool::sycl_ext {

namespace detail {

template <typename Allocator>
void* allocate_on(Allocator& allocator, const PoolState& state, std::size_t size) {
  return state.source.making_room([&] { return allocator.allocate(state.pool, size); });
}

inline void check_serves(const PoolState& pool, const QueueState& queue) {
  if (&pool.source != &queue.source(pool.kind)) {
    fail(sycl::errc::invalid, "the pool is of another context or device than the queue");
  }
}

[[noreturn]] inline void reject_block(const BlockOwner& owner) {
  fail(sycl::errc::invalid,
       owner.native_device == nullptr
           ? "the pointer is foreign: it comes from no pool, or has long been freed"
           : "the block is of another context or device than the queue");
}

inline BlockOwner checked_owner(const void* block, const QueueState& queue) {
  const BlockOwner owner = streampool::detail::owner_of(block);
  if (!queue.source(owner.kind).has_native(owner.native_device)) reject_block(owner);
  return owner;
}

/// For a group whose queue is unknown, or is recording. What no pool holds may be a graph's.
inline void free_with_task(sycl::handler& handler, void* block, bool may_be_a_graphs) {
  const BlockOwner owner = streampool::detail::owner_of(block);
  Source* const source = Source::find(owner.native_device);
  if (source != nullptr) return CommandFrees::of(*source).free_in(handler, block);
  if (!may_be_a_graphs) reject_block(owner);
  intel::async_free(handler, block);
}

[[gnu::noinline]] inline void free_in_graph(const sycl::queue& queue, void* block) {
  intel::submit(queue, [&](sycl::handler& handler) {
    free_with_task(handler, block, /*may_be_a_graphs=*/true);
  });
}

/// `target` is the queue, or a handler of it.
template <typename Target>
void* allocate_in_graph(Target& target, const sycl::queue& queue, std::size_t size,
                        const PoolState& pool) {
  const sycl::usm::alloc kind = to_sycl(pool.kind);
  if (!pool.is_zeroed) return intel::async_malloc(target, kind, size);
  const intel::memory_pool zeroed(queue, kind, properties{zero_init{}});
  return intel::async_malloc_from_pool(target, size, zeroed);
}

}  // namespace detail

/// From the default pool of that kind. Null for size 0.
inline void* async_malloc(const sycl::queue& queue, sycl::usm::alloc kind, std::size_t size) {
  if (detail::is_recording(queue)) return detail::intel::async_malloc(queue, kind, size);
  return detail::with_sycl_errors([&] {
    const MemoryKind own_kind = detail::to_kind(kind);
    detail::QueueState& state = detail::QueueTable::find(queue);
    const detail::PoolState& pool = *state.source(own_kind).default_pool(own_kind);
    return detail::allocate_on(state.lane(own_kind), pool, size);
  });
}

inline void* async_malloc_from_pool(const sycl::queue& queue, std::size_t size,
                                    const memory_pool& pool) {
  return detail::with_sycl_errors([&] {
    const detail::PoolState& from = detail::PoolAccess::state(pool);
    detail::QueueState& state = detail::QueueTable::find(queue);
    detail::check_serves(from, state);
    if (detail::is_recording(queue)) return detail::allocate_in_graph(queue, queue, size, from);
    return detail::allocate_on(state.lane(from.kind), from, size);
  });
}

/// The block is dead once all the work that `queue` holds now is done, in order or not. It may be
/// any block of the queue's device, or of its context's host memory. Null is ignored.
inline void async_free(const sycl::queue& queue, void* block) {
  if (block == nullptr) return;
  detail::with_sycl_errors([&] {
    if (detail::is_recording(queue)) return detail::free_in_graph(queue, block);
    detail::QueueState& state = detail::QueueTable::find(queue);
    const detail::BlockOwner owner = detail::checked_owner(block, state);
    // With constants for the commonest case, the processor need not wait for the owner's look-up.
    static constexpr detail::BlockOwner kUsual{nullptr, MemoryKind::device, true};
    if (owner.kind == kUsual.kind && owner.is_default_pool) {
      return state.lane(kUsual.kind).deallocate(block, kUsual);
    }
    state.lane(owner.kind).deallocate(block, owner);
  });
}

/// streampool's own: `queue.wait()`, which the pools hear of. They then give back the idle memory
/// that is above their thresholds, and let go of the queue.
inline void wait_and_release(sycl::queue queue) {
  queue.wait();
  detail::with_sycl_errors([&] {
    for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
      detail::QueueTable::find(queue).lane(kind).queue().synchronize();
    }
    detail::QueueTable::forget(queue);
  });
}

}  // namespace streampool::sycl_ext
