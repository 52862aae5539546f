#pragma once

#include <concepts>
#include <cstddef>
#include <span>

#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool::trace {

/// What replays and benchmarks drive. Queues go by index, and a failure throws. A concept, because
/// virtual calls would be a good part of the time that is measured.
template <typename T>
concept Allocator =
    requires(T allocator, void* block, std::size_t bytes, std::size_t queue, bool crosses_queues) {
      { allocator.allocate(bytes, queue) } -> std::same_as<void*>;
      allocator.deallocate(block, bytes, queue, crosses_queues);
    };

class PoolAllocator {
 public:
  PoolAllocator(const Pool& pool, std::span<const Queue> queues) : pool_(pool), queues_(queues) {}

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    return pool_.allocate(bytes, queues_[queue]);
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t queue,
                  bool /*crosses_queues*/) const {
    pool_.deallocate(block, queues_[queue]);
  }
  [[nodiscard]] const Pool& pool() const { return pool_; }

 private:
  Pool pool_;
  std::span<const Queue> queues_;
};

}  // namespace streampool::trace
