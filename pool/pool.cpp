#include "pool/pool.hpp"

#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>

#include "pool/failure.hpp"
#include "pool/stamp_set.hpp"

namespace streampool::engine {

Pool::Pool(Backend& backend, TimelineTable& timelines, const Settings& settings,
           Supply::TrimOthers trim_others)
    : timelines_(timelines),
      settings_(settings),
      supply_(backend, timelines, settings, central_, caches_, std::move(trim_others)) {
  central_.add_queue(timelines.whole_device());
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

Address Pool::allocate_uncached(Request request, Timeline& queue,
                                std::unique_lock<QueueCache> lock) {
  QueueCache& cache = *lock.mutex();
  Block* block = nullptr;
  {
    const std::lock_guard central_lock(central_);
    // Cached blocks would hide holes from the search, and placement would drift from step to step.
    if (!request.is_small()) cache.drain_large(central_);
    Claim claim(queue);
    block = central_.take(request, claim, Central::Effort::kQuick);
    if (block == nullptr) cache.drain_large(central_);
  }
  if (block == nullptr) {
    lock.unlock();
    block = supply_.obtain(request, queue);
    if (block == nullptr) return 0;
    lock.lock();
  }
  for (Block* spare = block->next; spare != nullptr;) {
    cache.push_small(std::exchange(spare, spare->next));
  }
  return hand_out(*block, cache);
}

void Pool::deallocate_shared(Block& block, Timeline& queue, QueueCache& cache) {
  StampSet stamps;
  stamps.add(block.stamp);
  if (block.has_other_users) {
    for (const TimelineTable::Pin& user : uses_.users_of(block)) {
      if (user.get() != &queue) stamps.add(timelines_.close_from_outside(*user));
    }
  }
  stamps.add(block.is_small() ? queue.stamp() : queue.close());

  const std::lock_guard cache_lock(cache);
  const std::lock_guard central_lock(central_);
  central_.reserve_shared();
  block.state = Block::State::kFree;
  cache.count_free(block.size);
  if (block.has_other_users) uses_.forget(block);
  central_.put_shared(&block, std::move(stamps));
}

void Pool::spill(const Block& newest, QueueCache& cache) noexcept {
  const std::lock_guard lock(central_);
  if (newest.is_small()) {
    cache.shorten_small(newest.bucket, kBuckets[newest.bucket].capacity / 2, central_);
  } else {
    cache.drain_large(central_);
  }
}

void Pool::record_use(Address address, Timeline& queue) {
  Block& block = live_block(address);
  cache_of(queue);
  uses_.add(block, queue);
}

Stats Pool::stats() const {
  const Backing& backing = supply_.backing();
  Stats stats{.reserved_bytes = backing.reserved(),
              .peak_reserved_bytes = backing.peak_reserved(),
              .driver_calls = backing.driver_calls(),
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
  if (const std::optional<Extent> region = supply_.region_of(address)) {
    const std::lock_guard lock(central_);
    const Block* const block = BlockMap::find_covering(address, region->address);
    cause = block != nullptr && block->state == Block::State::kLive
                ? fmt::format("is an interior pointer, {} bytes into the block at {:#x}",
                              address - block->address, block->address)
                : "is already free: a double free, or a use after free";
  } else if (BlockMap::find(address) != nullptr) {
    cause = "is foreign: it belongs to another pool";
  }
  throw Failure(Failure::Cause::kInvalidPointer, fmt::format("pointer {:#x} {}", address, cause));
}

}  // namespace streampool::engine
