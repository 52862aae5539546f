#include "pool/caching/cache_table.hpp"

#include <bit>
#include <utility>

namespace streampool::engine {

QueueCache& CacheTable::add(Timeline& queue, CentralHeap& central,
                            std::optional<std::size_t> capacity) {
  const std::size_t slot = queue.slot();
  const LockGuard lock(mutex_);
  if (slot >= capacity_) widen(std::bit_ceil(slot + 1));
  std::vector<Entry>& entries = generations_.back();
  if (entries[slot].cache == nullptr) {
    entries[slot].cache =
        caches_.emplace_back(std::make_unique<QueueCache>(queue, central, capacity)).get();
    count_ = caches_.size();
  }
  QueueCache* const cache = entries[slot].cache;
  if (!is_active_[slot]) {
    is_active_[slot] = true;
    entries[active_count_].active = cache;
    ++active_count_;
  }
  if (!is_closed_) show(slot, cache);
  return *cache;
}

// Once it is open again, each cache shows at its queue's next call.
void CacheTable::set_closed(bool is_closed) {
  const LockGuard lock(mutex_);
  is_closed_ = is_closed;
  if (!is_closed) return;
  for (const std::unique_ptr<QueueCache>& cache : caches_) show(cache->queue().slot(), nullptr);
}

void CacheTable::widen(std::size_t capacity) {
  is_active_.resize(capacity);
  std::vector<Entry>& wider = generations_.emplace_back(capacity);
  for (std::size_t index = 0; index < capacity_; ++index) {
    for (const auto link : {&Entry::cache, &Entry::shown, &Entry::active}) {
      wider[index].*link = at(index, link);
    }
  }
  entries_ = wider.data();
  capacity_ = capacity;
}

void CacheTable::show(std::size_t slot, QueueCache* cache) {
  generations_.back()[slot].shown.store(cache, std::memory_order_release);
  if (slot < first_.size()) first_[slot].store(cache, std::memory_order_release);
}

// Where threads race, a lost count only puts the next hiding off.
void CacheTable::count_miss_among_many() {
  const auto is_due = [&] {
    return misses_since_hiding_.load(std::memory_order_relaxed) >=
           policy::kMissesPerActiveQueue * active_count();
  };
  misses_since_hiding_.store(misses_since_hiding_.load(std::memory_order_relaxed) + 1,
                             std::memory_order_relaxed);
  if (!is_due()) return;
  const LockGuard lock(mutex_);
  if (!is_due()) return;
  misses_since_hiding_ = 0;
  std::vector<Entry>& entries = generations_.back();
  std::size_t kept = 0;
  for (std::size_t index = 0; index < active_count_; ++index) {
    QueueCache* const cache = entries[index].active;
    const std::size_t slot = cache->queue().slot();
    if (entries[slot].shown != nullptr) {
      show(slot, nullptr);
      entries[kept++].active = cache;
    } else {
      is_active_[slot] = false;
      cache->drain(CentralHeap::Drain::kAllBlocks);
    }
  }
  active_count_ = kept;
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
