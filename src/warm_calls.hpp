// A pool's two hot calls. The C++ and the C entry points each inline them.
#pragma once

#include <bit>
#include <cstddef>

#include "src/access.hpp"
#include "src/allocation.hpp"
#include "src/errors.hpp"
#include "src/queue_calls.hpp"
#include "streampool/pool.hpp"

namespace streampool::detail {

inline void* allocate_warm(const Pool& handle, std::size_t size, const Queue& queue,
                           std::size_t alignment) {
  if (!needs_memory(size, alignment)) return nullptr;
  const PoolState& state = *Access::state(handle);
  const QueueState& user = *Access::state(queue);
  engine::Pool& pool = state.unchecked_engine();
  engine::QueueCache* const cache = pool.find_cache(user.slot());
  if (user.device().get() != state.plain_device() || cache == nullptr ||
      engine::Family::are_calls_diverted()) [[unlikely]] {
    return allocate_on(state.unchecked_engine(), size, user, alignment);
  }
  return block_or_throw(publicly([&] { return pool.allocate_plain(size, alignment, *cache); }),
                        pool, size);
}

inline void deallocate_warm(const Pool& handle, void* block, const Queue& queue) {
  if (block == nullptr) return;
  const auto address = std::bit_cast<engine::Address>(block);
  const PoolState& state = *Access::state(handle);
  const QueueState& user = *Access::state(queue);
  if (user.device().get() != state.plain_device() || user.timeline() == nullptr ||
      engine::Family::are_calls_diverted()) [[unlikely]] {
    return deallocate_on(state.unchecked_engine(), address, user);
  }
  publicly([&] { state.unchecked_engine().deallocate_plain(address, *user.timeline()); });
}

}  // namespace streampool::detail
