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
///
/// Nothing tells of a raw queue's end. So among many queues the table now and then hides every
/// cache from `find`, and those that nobody has added again by the next time stop being active.
class CacheTable {
 public:
  [[nodiscard]] QueueCache* find(std::size_t slot) const noexcept {
    if (slot < first_.size()) [[likely]] {
      return first_[slot].load(std::memory_order_acquire);
    }
    return slot < capacity_.load(std::memory_order_acquire) ? at(slot, &Entry::shown) : nullptr;
  }
  [[nodiscard]] QueueCache* find(const Timeline& queue) const noexcept {
    return find(queue.slot());
  }

  /// It may be there already, hidden or added by another thread.
  QueueCache& add(Timeline& queue, CentralHeap& central, std::optional<std::size_t> capacity);
  /// While it is closed, `find` finds nothing.
  void set_closed(bool is_closed);
  /// For each call that a cache could not serve. Call it with no cache's lock held.
  void note_miss() {
    if (policy::has_many_queues(active_count())) [[unlikely]] {
      count_miss_among_many();
    }
  }

  /// Adds the caches, and then calls `inspect_rest`. For items, no cache changes until that
  /// returns.
  void inspect(HeapSnapshot& snapshot, const std::function<void()>& inspect_rest);

  template <typename Visit>
  void for_each(Visit visit) const {
    for_each_of(capacity_.load(std::memory_order_acquire), &Entry::cache, visit);
  }
  /// May miss one, or visit it twice, while others stop being active.
  template <typename Visit>
  void for_each_active(Visit visit) const {
    for_each_of(active_count_.load(std::memory_order_acquire), &Entry::active, visit);
  }

  [[nodiscard]] std::size_t count() const { return count_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t active_count() const {
    return active_count_.load(std::memory_order_relaxed);
  }

 private:
  using Link = std::atomic<QueueCache*>;
  struct Entry {
    /// This slot's, and the same unless it is hidden.
    Link cache;
    Link shown;
    /// The active caches fill the first entries, whatever their slots.
    Link active;
  };

  [[nodiscard]] QueueCache* at(std::size_t index, Link Entry::*link) const noexcept {
    return (entries_.load(std::memory_order_acquire)[index].*link).load(std::memory_order_acquire);
  }
  template <typename Visit>
  void for_each_of(std::size_t count, Link Entry::*link, Visit& visit) const {
    for (std::size_t index = 0; index < count; ++index) {
      if (QueueCache* const cache = at(index, link)) visit(*cache);
    }
  }
  void widen(std::size_t capacity) SP_REQUIRES(mutex_);
  void show(std::size_t slot, QueueCache* cache) SP_REQUIRES(mutex_);
  void count_miss_among_many();

  /// A copy of the first that are shown, which spares most programs' warm calls a load.
  std::array<Link, 64> first_{};
  std::atomic<std::size_t> capacity_{0};
  std::atomic<Entry*> entries_{nullptr};
  std::atomic<std::size_t> count_{0};
  std::atomic<std::size_t> active_count_{0};

  alignas(64) std::atomic<std::size_t> misses_since_hiding_{0};
  Mutex mutex_;
  /// A reader may still be in an old one.
  std::deque<std::vector<Entry>> generations_ SP_GUARDED_BY(mutex_);
  bool is_closed_ SP_GUARDED_BY(mutex_) = false;
  std::vector<bool> is_active_ SP_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<QueueCache>> caches_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
