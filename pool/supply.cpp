#include "pool/supply.hpp"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>
#include <vector>

namespace streampool::engine {
namespace {

constexpr std::int64_t kNoEvents = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kEventAtEveryFree = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kBytesBetweenEvents = 32 * kMiB;

constexpr std::chrono::nanoseconds kFirstPause = std::chrono::microseconds(20);
constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(2);

}  // namespace

Supply::Supply(Backend& backend, TimelineTable& timelines, const Settings& settings,
               Central& central, CacheTable& caches, TrimOthers trim_others)
    : event_allowance_(kNoEvents),
      queues_(backend.queues()),
      timelines_(timelines),
      settings_(settings),
      central_(central),
      caches_(caches),
      trim_others_(std::move(trim_others)),
      backing_(backend, settings) {}

Block* Supply::obtain(const Request& request, Timeline& queue) {
  if (request.shape().size > backing_.capacity()) return nullptr;
  const bool has_company = caches_.count() > 1;
  if (has_company) reclaim(Drain::kLargeBlocks, &queue);
  if (Block* const block = take(request, queue)) return block;
  if (has_company && pending_bytes(&queue) > settings_.max_pending) {
    if (Block* const block = take_by_waiting(request, queue)) return block;
  }
  // Or queues that have gone quiet would keep their small blocks, and so their slabs, for good.
  if (has_company) reclaim(Drain::kAllBlocks, &queue);
  if (Block* const block = grow(request, queue)) return block;
  return last_resort(request, queue);
}

// Brings cached blocks to the centre and finds out which frees have finished.
void Supply::reclaim(Drain drain, const Timeline* except) {
  const QueueCache* const spared = except != nullptr ? caches_.find(*except) : nullptr;
  caches_.for_each([&](QueueCache& cache) {
    const bool drain_small =
        drain == Drain::kAllBlocks && &cache != spared && cache.may_hold_small();
    if (!drain_small && !cache.may_hold_large()) return;
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.drain_large(central_);
    if (drain_small) cache.drain_small(central_);
  });

  std::unique_lock lock(central_);
  const std::vector<Stamp> unfinished = central_.unfinished_work();
  lock.unlock();
  for (const Stamp stamp : unfinished) {
    if (stamp.timeline != except) stamp.timeline->close_late(stamp.epoch);
    stamp.timeline->poll();
  }
  lock.lock();
  central_.settle();
}

Block* Supply::take(const Request& request, Timeline& queue) {
  const std::lock_guard lock(central_);
  Claim claim(queue);
  return central_.take(request, claim, Central::Effort::kThorough);
}

Block* Supply::take_by_waiting(const Request& request, Timeline& queue) {
  for (;;) {
    Claim claim = Claim::with_waits(queue, timelines_.count());
    std::unique_lock lock(central_);
    Block* blocks = central_.take(request, claim, Central::Effort::kThorough);
    const bool fits = blocks != nullptr;
    if (!fits) blocks = central_.take_shared(request.heap_shape().size, claim);
    lock.unlock();
    if (blocks == nullptr) return nullptr;
    order(blocks, claim);
    if (fits) return blocks;
    lock.lock();
    while (blocks != nullptr) central_.put(std::exchange(blocks, blocks->next));
  }
}

// Makes the claim's queue wait, after which its own stamp covers the blocks.
void Supply::order(Block* blocks, const Claim& claim) {
  Stamp ordered = claim.own();
  try {
    for (const Stamp stamp : claim.awaited()) claim.queue().wait_for(stamp);
    if (!claim.awaited().empty()) {
      ordered = claim.queue().close();
      ++waits_;
    }
  } catch (...) {
    StampSet stamps = claim.awaited();
    stamps.add(claim.own());
    const std::lock_guard lock(central_);
    while (blocks != nullptr) central_.put_shared(std::exchange(blocks, blocks->next), stamps);
    throw;
  }
  for (; blocks != nullptr; blocks = blocks->next) blocks->stamp = ordered;
}

Block* Supply::grow(const Request& request, Timeline& queue) {
  const std::lock_guard backing_lock(backing_mutex_);
  std::unique_lock lock(central_);
  Heap& heap = central_.heap();
  // Other threads go on while the driver works, and may take what the plan counted on.
  for (;;) {
    Claim claim(queue);
    if (Block* const block = central_.take(request, claim, Central::Effort::kThorough))
      return block;
    const std::optional<Heap::Growth> plan = heap.plan_growth(request.heap_shape(), claim);
    lock.unlock();
    const std::optional<Extent> added = add_memory(request.heap_shape(), plan);
    is_near_limit_ = !added || backing_.headroom() < std::max(backing_.reserved() / 8, added->size);
    review_event_allowance();
    if (!added) return nullptr;
    lock.lock();
    // Under a finished stamp of the queue's own, it merges with what the queue has freed.
    heap.give(heap.fill_gap(*added), {&queue, 0});
  }
}

std::optional<Extent> Supply::add_memory(Shape shape, std::optional<Heap::Growth> plan) {
  if (plan) return backing_.map_pages(plan->gap, plan->bytes);
  const std::optional<Extent> reserved = backing_.reserve_region(shape);
  const std::optional<Extent> region = reserved ? reserved : backing_.allocate_slab(shape);
  if (!region) return std::nullopt;
  {
    const std::lock_guard lock(central_);
    central_.heap().add_region(*region);
  }
  return reserved ? backing_.map_pages(*region, shape.size) : region;
}

// The limit or the driver has refused. Waiting on a late event could close a cycle among the
// program's own waits, so the host polls for those instead, and gives up in the end.
Block* Supply::last_resort(const Request& request, Timeline& queue) {
  const std::size_t needed = request.heap_shape().size;
  std::chrono::nanoseconds waited{0};
  for (auto pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    reclaim(Drain::kAllBlocks, nullptr);
    if (Block* const block = take(request, queue)) return block;
    if (Block* const block = take_by_waiting(request, queue)) return block;

    std::unique_lock lock(central_);
    const std::size_t pending = central_.pending_bytes(nullptr);
    const std::size_t idle = central_.heap().ready_bytes() + pending;
    const bool may_finish = !central_.unfinished_work().empty();
    lock.unlock();
    // Finished work may yet free slots, though no slab.
    const bool is_in_reach =
        request.is_small() || needed - std::min(needed, idle) <= backing_.headroom_under_limit();
    if (!is_in_reach) return nullptr;

    // Scattered pages are made anew side by side.
    release_idle_pages(needed);
    if (Block* const block = grow(request, queue)) return block;
    Trimmed others;
    if (needed <= backing_.headroom_under_limit() + idle) others = trim_others_(*this, needed);
    if (others.released_bytes != 0) continue;

    if ((!may_finish && others.pending_bytes == 0) || waited >= settings_.max_wait) return nullptr;
    queues_.pause(pause);
    waited += pause;
  }
}

Trimmed Supply::trim(std::size_t bytes) {
  reclaim(Drain::kAllBlocks, nullptr);
  return {release_idle_pages(bytes), pending_bytes(nullptr)};
}

std::size_t Supply::release_idle_pages(std::size_t bytes) {
  const std::lock_guard backing_lock(backing_mutex_);
  Heap& heap = central_.heap();
  std::vector<Range*> taken;
  std::size_t released = 0;
  {
    const std::lock_guard lock(central_);
    std::vector<std::pair<Range*, Extent>> idle;
    heap.for_each_ready([&](Range* range) {
      const Extent pages = backing_.whole_pages(range->extent());
      if (pages.size != 0) idle.emplace_back(range, pages);
    });
    taken.reserve(idle.size());
    Claim nobody(timelines_.whole_device());
    for (const auto& [range, pages] : idle) {
      if (released >= bytes) break;
      taken.push_back(heap.take_at(range, pages, nobody));
      released += pages.size;
    }
  }
  for (Range* range : taken) {
    const bool region_is_gone = backing_.release(range->extent());
    const std::lock_guard lock(central_);
    region_is_gone ? heap.remove_region(range) : heap.make_gap(range);
  }
  if (released != 0) {
    is_near_limit_ = backing_.headroom() < backing_.reserved() / 8;
    review_event_allowance();
  }
  return released;
}

std::size_t Supply::pending_bytes(const Timeline* except) {
  const std::lock_guard lock(central_);
  return central_.pending_bytes(except);
}

void Supply::review_event_allowance() {
  if (is_near_limit_ && timelines_.count() > 1) {
    event_allowance_ = kEventAtEveryFree;
  } else {
    event_allowance_ = caches_.count() > 1 ? kBytesBetweenEvents : kNoEvents;
  }
}

std::optional<Extent> Supply::region_of(Address address) {
  const std::lock_guard lock(backing_mutex_);
  return backing_.region_of(address);
}

}  // namespace streampool::engine
