#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "test/busy/queue_allocator.hpp"

namespace streampool::test {

/// Hands a freed block to the next caller, whatever its queue. The busy test must catch it.
class UnsafeAllocator final : public QueueAllocator {
 public:
  using QueueAllocator::QueueAllocator;

  /// The queues are idle by now.
  ~UnsafeAllocator() override {
    const Queue queue(pool().device());
    for (const auto& [block, size] : sizes_) pool().deallocate(block, queue);
  }

  void* allocate(std::size_t size, std::size_t alignment, const Stream& stream) override {
    size = std::bit_ceil(std::max(size, alignment));
    const std::lock_guard lock(mutex_);
    std::vector<void*>& freed = freed_by_size_[size];
    if (freed.empty()) {
      freed.push_back(pool().allocate(size, *stream.queue, std::min(size, kMaxAlignment)));
      sizes_[freed.back()] = size;
    }
    void* const block = freed.back();
    freed.pop_back();
    return block;
  }

  void deallocate(void* block, const Stream& /*stream*/) override {
    const std::lock_guard lock(mutex_);
    freed_by_size_[sizes_.at(block)].push_back(block);
  }

  void record_use(void* /*block*/, const Stream& /*stream*/) override {}

 private:
  static constexpr std::size_t kMaxAlignment = std::size_t{2} << 20;

  std::mutex mutex_;
  std::map<void*, std::size_t> sizes_;
  std::map<std::size_t, std::vector<void*>> freed_by_size_;
};

}  // namespace streampool::test
