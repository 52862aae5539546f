#include "pool/pool.hpp"

#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>

#include "pool/failure.hpp"
#include "pool/stamp_set.hpp"
#include "pool/undo.hpp"

namespace streampool::engine {

Pool::Pool(const Surroundings& surroundings, const Settings& settings)
    : timelines_(surroundings.timelines),
      settings_(settings),
      supply_(surroundings, settings, central_, caches_, reclaimer_) {
  if (settings.release_after) {
    ticker_.emplace(*settings.release_after / IdleRelease::kTicks,
                    [this] { idle_release_.tick(); });
  }
}

QueueCache& Pool::add_queue(Timeline& queue) {
  {
    const std::lock_guard lock(central_);
    central_.add_queue(queue);
  }
  QueueCache& cache = caches_.add(queue);
  supply_.review_event_allowance();
  return cache;
}

Block* Pool::take_quickly(const Request& request, Timeline& queue,
                          std::unique_lock<QueueCache>& lock) {
  QueueCache& cache = *lock.mutex();
  std::unique_lock central_lock(central_);
  if (!request.is_small()) {
    // Cached blocks would hide holes from the search, and placement would drift from step to step.
    cache.drain_large(central_);
    // After a mass of small frees, the last few in the cache would pin slabs amid the large blocks.
    if (central_.has_lost_main_slab()) {
      cache.drain_small(central_);
      central_.forget_lost_slabs();
    }
    if (caches_.count() > 1 && reclaimer_.is_due(queue)) {
      central_lock.unlock();
      lock.unlock();
      reclaimer_.reclaim(Reclaimer::Drain::kLargeBlocks, &queue);
      lock.lock();
      central_lock.lock();
    }
  }
  Claim claim(queue);
  Block* const block = central_.take(request, claim, Central::Effort::kQuick);
  if (block == nullptr) cache.drain_large(central_);
  return block;
}

Address Pool::allocate_uncached(std::size_t size, std::size_t alignment, Timeline& queue,
                                QueueCache& cache) {
  std::unique_lock lock(cache, std::adopt_lock);
  const Request request(size, alignment);
  Block* block = take_quickly(request, queue, lock);
  if (block == nullptr) {
    lock.unlock();
    while ((block = supply_.obtain(request, queue)) == nullptr) {
      if (!ask_program_for_memory(size)) return 0;
      reclaimer_.reclaim(Reclaimer::Drain::kAllBlocks, nullptr);
    }
    lock.lock();
  }
  for (Block* spare = block->next; spare != nullptr;) {
    cache.push_small(std::exchange(spare, spare->next));
  }
  return hand_out(*block, cache);
}

void Pool::set_out_of_memory_handler(OutOfMemoryHandler handler) {
  auto shared = handler ? std::make_shared<const OutOfMemoryHandler>(std::move(handler)) : nullptr;
  // The old one goes after the lock does: its captures may call the pool.
  const std::lock_guard lock(handler_mutex_);
  handler_.swap(shared);
}

bool Pool::ask_program_for_memory(std::size_t size) {
  // An allocation inside a handler fails plainly, or the two could call each other without end.
  static thread_local bool is_in_handler = false;
  std::unique_lock lock(handler_mutex_);
  const std::shared_ptr<const OutOfMemoryHandler> handler = handler_;
  lock.unlock();
  if (handler == nullptr || is_in_handler) return false;
  is_in_handler = true;
  const Undo entering([] { is_in_handler = false; });
  return (*handler)(size);
}

void Pool::deallocate_shared(Block& block, Timeline& queue, QueueCache& cache) {
  StampSet stamps;
  stamps.add(block.stamp);
  if (block.has_other_users) {
    for (const TimelineTable::Pin& user : uses_.users_of(block)) {
      if (user.get() != &queue) stamps.add(timelines_.close_from_outside(*user));
    }
  }
  stamps.add(queue.close());

  const std::lock_guard cache_lock(cache);
  const std::lock_guard central_lock(central_);
  central_.reserve_shared();
  block.is_live = false;
  cache.count_free(block.size);
  if (block.has_other_users) uses_.forget(block);
  central_.put_shared(&block, std::move(stamps));
}

void Pool::deallocate_with_event(Block& block, Timeline& queue, QueueCache& cache) {
  const Stamp stamp = queue.close();
  cache.lock();
  take_back(block, stamp, cache);
}

void Pool::spill(const Block& surplus, Timeline& queue, QueueCache& cache) {
  std::unique_lock lock(cache, std::adopt_lock);
  std::unique_lock central_lock(central_);
  if (!surplus.is_small()) return cache.drain_large(central_);
  const BucketIndex index = surplus.bucket;
  const Bucket& bucket = kBuckets[index];
  cache.shorten_small(index, bucket.capacity / 2, central_);
  central_lock.unlock();
  // Small blocks count toward an event only here, where they come within other queues' reach.
  const bool is_event_due =
      cache.is_event_due(std::size_t{bucket.size} * bucket.capacity / 2, supply_.event_allowance());
  lock.unlock();
  if (is_event_due && !queue.is_raw()) queue.close();
}

void Pool::record_use(Address address, Timeline& queue) {
  Block& block = live_block(address);
  cache_of(queue);
  uses_.add(block, queue);
}

Stats Pool::stats() const {
  Stats stats{.reserved_bytes = supply_.quota().reserved(),
              .peak_reserved_bytes = supply_.quota().peak(),
              .driver_calls = supply_.driver_calls(),
              .stitches = supply_.stitches(),
              .waits = supply_.waits()};
  caches_.for_each([&](QueueCache& cache) {
    const std::lock_guard lock(cache);
    stats.allocated_bytes += cache.net_allocated();
  });
  // A block that moves between queues meanwhile can take the sum below zero.
  if (static_cast<std::ptrdiff_t>(stats.allocated_bytes) < 0) stats.allocated_bytes = 0;
  return stats;
}

void Pool::reject_pointer(Address address) {
  std::string cause = "is foreign: it does not come from this pool, or has long been freed";
  if (const std::optional<Extent> region = supply_.reservation_of(address)) {
    const std::lock_guard lock(central_);
    const Block* const block = BlockMap::find_covering(address, region->address);
    cause = block != nullptr && block->is_live
                ? fmt::format("is an interior pointer, {} bytes into the block at {:#x}",
                              address - block->address, block->address)
                : "is already free: a double free, or a use after free";
  } else if (BlockMap::find(address) != nullptr) {
    cause = "is foreign: it belongs to another pool";
  }
  throw Failure(Failure::Cause::kInvalidPointer, fmt::format("pointer {:#x} {}", address, cause));
}

}  // namespace streampool::engine
