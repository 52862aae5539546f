#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>

namespace streampool::test {

/// Counts blocks that one queue got at addresses where another had worked. It errs on the low side.
class ReuseCounter {
 public:
  /// Call it before the free.
  void note_free(void* block, std::size_t size, int queue) {
    const auto start = std::bit_cast<std::uintptr_t>(block);
    const std::lock_guard lock(mutex_);
    freed_[start] = {start + size, queue};
  }

  void note_allocation(void* block, std::size_t size, int queue) {
    const auto start = std::bit_cast<std::uintptr_t>(block);
    const std::lock_guard lock(mutex_);
    auto next = freed_.lower_bound(start);
    if (next != freed_.begin() && std::prev(next)->second.end > start) --next;
    bool crosses_queues = false;
    for (; next != freed_.end() && next->first < start + size; next = freed_.erase(next)) {
      crosses_queues |= next->second.queue != queue;
    }
    count_ += crosses_queues ? 1 : 0;
  }

  /// After a trim the same addresses may be other memory.
  void forget_frees() {
    const std::lock_guard lock(mutex_);
    freed_.clear();
  }

  std::uint64_t count() {
    const std::lock_guard lock(mutex_);
    return count_;
  }

 private:
  struct Freed {
    std::uintptr_t end = 0;
    int queue = 0;
  };

  std::mutex mutex_;
  std::map<std::uintptr_t, Freed> freed_;
  std::uint64_t count_ = 0;
};

}  // namespace streampool::test
