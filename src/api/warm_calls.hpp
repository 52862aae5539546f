// The warm path: a hit in the queue's own cache. The C++ and the C entry points each inline it,
// and leave every other case, bad input included, to queue_calls.hpp.
#pragma once

#include <bit>
#include <cstddef>

#include "src/api/queue_calls.hpp"
#include "src/base/access.hpp"
#include "src/runtime/pool_state.hpp"
#include "src/runtime/queue_state.hpp"
#include "streampool/pool.hpp"

namespace streampool::detail {

/// One call's pool and queue.
class WarmCall {
 public:
  WarmCall(const Pool& pool, const Queue& queue)
      : pool_(Access::state(pool)->unchecked_engine()),
        queue_(*Access::state(queue)),
        plain_device_(Access::state(pool)->plain_device()) {}
  WarmCall(ManagedPool& pool, const Queue& queue)
      : pool_(pool),
        queue_(*Access::state(queue)),
        plain_device_(pool.stack().is_plain() ? &pool.home() : nullptr) {}

  [[nodiscard]] ManagedPool& pool() const { return pool_; }
  [[nodiscard]] const QueueState& queue() const { return queue_; }

  [[nodiscard]] void* try_allocate(std::size_t size, std::size_t alignment) const {
    return allocate_or<Otherwise::kGiveUp>(size, alignment);
  }
  /// The whole of an allocation, warm or not.
  [[nodiscard]] void* allocate(std::size_t size, std::size_t alignment) const {
    return allocate_or<Otherwise::kGoOn>(size, alignment);
  }

  [[nodiscard]] bool try_deallocate(void* block) const {
    engine::QueueCache* const cache = find_cache();
    if (cache == nullptr) [[unlikely]] {
      return false;
    }
    return pool_.try_deallocate_biased(std::bit_cast<engine::Address>(block), *cache);
  }

 private:
  enum class Otherwise : bool { kGiveUp, kGoOn };

  template <Otherwise Then>
  [[nodiscard]] void* allocate_or(std::size_t size, std::size_t alignment) const {
    if (alignment != engine::kMinAlignment) [[unlikely]] {
      if (alignment == engine::kTextureAlignment) {
        return allocate_aligned<engine::kTextureAlignment, Then>(size);
      }
      if (alignment - 1 >= engine::kMinAlignment || (alignment & (alignment - 1)) != 0)
        return Then == Otherwise::kGoOn ? allocate_on(pool_, size, queue_, alignment) : nullptr;
    }
    return allocate_aligned<engine::kMinAlignment, Then>(size);
  }

  // A copy for each alignment, in which the rounding is by constants.
  template <std::size_t Alignment, Otherwise Then>
  [[nodiscard]] void* allocate_aligned(std::size_t size) const {
    engine::QueueCache* const cache = find_cache();
    engine::Address address = 0;
    if (cache == nullptr || !cache->try_allocate_biased(size, Alignment, address)) [[unlikely]] {
      return Then == Otherwise::kGoOn ? allocate_on(pool_, size, queue_, Alignment) : nullptr;
    }
    if (address == 0 && Then == Otherwise::kGoOn) [[unlikely]] {
      return allocate_uncached(pool_, size, *cache, Alignment);
    }
    return std::bit_cast<void*>(address);
  }

  [[nodiscard]] engine::QueueCache* find_cache() const {
    if (queue_.device().get() != plain_device_ || engine::Family::is_warm_path_disabled())
        [[unlikely]] {
      return nullptr;
    }
    return pool_.core().find_cache(queue_.warm_slot());
  }

  ManagedPool& pool_;
  const QueueState& queue_;
  const DeviceState* const plain_device_;
};

}  // namespace streampool::detail
