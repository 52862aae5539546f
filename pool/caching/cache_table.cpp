#include "pool/caching/cache_table.hpp"

#include <bit>
#include <utility>

namespace streampool::engine {

QueueCache& CacheTable::add(Timeline& queue, CentralHeap& central,
                            std::optional<std::size_t> capacity, std::int64_t event_interval) {
  const LockGuard lock(mutex_);
  if (QueueCache* const cache = find(queue)) return *cache;
  if (queue.slot() >= capacity_) {
    std::vector<Entry>& wider = generations_.emplace_back(std::bit_ceil(queue.slot() + 1));
    for (std::size_t slot = 0; slot < capacity_; ++slot) wider[slot] = at(slot);
    entries_ = wider.data();
    capacity_ = wider.size();
  }
  QueueCache& cache =
      *caches_.emplace_back(std::make_unique<QueueCache>(queue, central, capacity, event_interval));
  count_ = caches_.size();
  generations_.back()[queue.slot()] = &cache;
  if (queue.slot() < first_.size()) first_[queue.slot()] = &cache;
  return cache;
}

void CacheTable::inspect(HeapSnapshot& snapshot, const std::function<void()>& inspect_rest) {
  const LockGuard lock(mutex_);
  std::vector<std::unique_lock<BiasedLock>> frozen;
  for (const std::unique_ptr<QueueCache>& cache : caches_) {
    std::unique_lock cache_lock = cache->inspect(snapshot);
    if (snapshot.has_items) frozen.push_back(std::move(cache_lock));
  }
  inspect_rest();
}

}  // namespace streampool::engine
