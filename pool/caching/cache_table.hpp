#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/caching/queue_cache.hpp"
#include "pool/order/timeline.hpp"

namespace streampool::engine {

/// A pool's caches, by their timelines' slots. Reading takes no lock.
class CacheTable {
 public:
  [[nodiscard]] QueueCache* find(std::size_t slot) const noexcept {
    if (slot < first_.size()) [[likely]] {
      return first_[slot].load(std::memory_order_acquire);
    }
    return slot < capacity_.load(std::memory_order_acquire) ? at(slot) : nullptr;
  }
  [[nodiscard]] QueueCache* find(const Timeline& queue) const noexcept {
    return find(queue.slot());
  }

  /// Another thread may have added it first.
  QueueCache& add(Timeline& queue, CentralHeap& central, std::optional<std::size_t> capacity,
                  std::int64_t event_interval);

  /// Adds the caches, and then calls `inspect_rest`. For items, no cache changes until that
  /// returns.
  void inspect(HeapSnapshot& snapshot, const std::function<void()>& inspect_rest);

  template <typename Visit>
  void for_each(Visit visit) const {
    const std::size_t capacity = capacity_.load(std::memory_order_acquire);
    for (std::size_t slot = 0; slot < capacity; ++slot) {
      if (QueueCache* const cache = at(slot)) visit(*cache);
    }
  }

  [[nodiscard]] std::size_t count() const { return count_.load(std::memory_order_relaxed); }

 private:
  using Entry = std::atomic<QueueCache*>;

  [[nodiscard]] QueueCache* at(std::size_t slot) const noexcept {
    return entries_.load(std::memory_order_acquire)[slot].load(std::memory_order_acquire);
  }

  /// A copy of the first entries, which spares most programs' warm calls a load.
  std::array<Entry, 64> first_{};
  std::atomic<std::size_t> capacity_{0};
  std::atomic<Entry*> entries_{nullptr};
  std::atomic<std::size_t> count_{0};

  Mutex mutex_;
  std::deque<std::vector<Entry>> generations_
      SP_GUARDED_BY(mutex_);  // A reader may still be in an old one.
  std::vector<std::unique_ptr<QueueCache>> caches_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
