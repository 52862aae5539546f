#include "pool/caching/cache_table.hpp"

#include <bit>

namespace streampool::engine {

QueueCache& CacheTable::add(Timeline& queue, std::optional<std::size_t> capacity) {
  const std::lock_guard lock(mutex_);
  if (QueueCache* const cache = find(queue)) return *cache;
  if (queue.slot() >= capacity_) {
    std::vector<Entry>& wider = generations_.emplace_back(std::bit_ceil(queue.slot() + 1));
    for (std::size_t slot = 0; slot < capacity_; ++slot) wider[slot] = at(slot);
    entries_ = wider.data();
    capacity_ = wider.size();
  }
  QueueCache& cache = *caches_.emplace_back(std::make_unique<QueueCache>(queue, capacity));
  count_ = caches_.size();
  generations_.back()[queue.slot()] = &cache;
  if (queue.slot() < first_.size()) first_[queue.slot()] = &cache;
  return cache;
}

void CacheTable::lock() {
  mutex_.lock();
  for (const std::unique_ptr<QueueCache>& cache : caches_) cache->lock();
}

void CacheTable::unlock() {
  for (const std::unique_ptr<QueueCache>& cache : caches_) cache->unlock();
  mutex_.unlock();
}

}  // namespace streampool::engine
