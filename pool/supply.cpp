#include "pool/supply.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "pool/patience.hpp"
#include "pool/undo.hpp"

namespace streampool::engine {
namespace {

using Drain = Reclaimer::Drain;
using Effort = Central::Effort;

constexpr std::int64_t kNoEvents = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kEventAtEveryFree = std::numeric_limits<std::int64_t>::min();
constexpr std::size_t kBytesBetweenEvents = 32 * kMiB;

/// The default for `max_pending` is never lower: a wait costs the queues their independence.
constexpr std::size_t kMinPendingAllowed = 512 * kMiB;
constexpr std::size_t kMinHeadroomForSideZones = 128 * kMiB;

}  // namespace

Supply::Supply(const Surroundings& surroundings, const Settings& settings, Central& central,
               const CacheTable& caches, Reclaimer& reclaimer)
    : event_allowance_(kNoEvents),
      queues_(surroundings.backend.queues()),
      timelines_(surroundings.timelines),
      device_pools_(surroundings.device_pools),
      settings_(settings),
      central_(central),
      caches_(caches),
      reclaimer_(reclaimer),
      quota_(surroundings.backend.memory(), settings.limit, surroundings.budget),
      grower_(surroundings.backend, settings.mapping, central, reclaimer, quota_) {
  central_.add_queue(timelines_.whole_device());
  in_device_.emplace(device_pools_, *this);
  if (surroundings.budget) in_budget_.emplace(surroundings.budget->pools(), *this);
  review_headroom(0);
}

Block* Supply::obtain(const Request& request, Timeline& queue) {
  if (request.shape().size > quota_.capacity()) return nullptr;
  const bool has_company = caches_.count() > 1;
  // Small blocks too, or queues that have gone quiet would keep their slabs for good.
  if (has_company) {
    reclaimer_.reclaim(request.is_small() ? Drain::kAllBlocks : Drain::kLargeBlocks, &queue);
  }
  if (Block* const block = take(request, queue, {})) return block;
  const Means means{.wait = has_company && is_too_much_pending(queue)};
  if (Block* const block = means.wait ? take(request, queue, means) : nullptr) return block;
  if (Block* const block = extend(request, queue, means)) return block;
  return last_resort(request, queue);
}

bool Supply::is_too_much_pending(const Timeline& queue) {
  const std::lock_guard lock(central_);
  const std::size_t in_use = less_or_zero(quota_.reserved(), central_.free_bytes());
  return central_.pending_bytes(&queue) >
         settings_.max_pending.value_or(std::max(kMinPendingAllowed, in_use));
}

Claim Supply::make_claim(Timeline& queue, Means means) {
  return means.wait ? Claim::with_waits(queue, timelines_.count()) : Claim(queue);
}

// From the memory and the windows that the pool has.
Block* Supply::take(const Request& request, Timeline& queue, Means means) {
  for (;;) {
    Claim claim = make_claim(queue, means);
    std::unique_lock lock(central_);
    Block* blocks = central_.take(request, claim, means.effort);
    const bool fits = blocks != nullptr;
    if (!fits && means.wait) blocks = central_.take_shared(request.heap_shape().size, claim);
    lock.unlock();
    if (blocks == nullptr) return nullptr;
    order(blocks, claim);
    if (fits) return blocks;
    lock.lock();
    while (blocks != nullptr) central_.put(std::exchange(blocks, blocks->next));
  }
}

// By a new window or new memory. Other threads go on while the driver works, and may take what a
// step has added or counted on; then there is another step.
Block* Supply::extend(const Request& request, Timeline& queue, Means means) {
  const std::lock_guard grower_lock(grower_);
  for (;;) {
    Claim claim = make_claim(queue, means);
    std::unique_lock lock(central_);
    Block* block = central_.take(request, claim, means.effort);
    Grower::Step step =
        block == nullptr ? grower_.plan(request, claim, means.stitch) : Grower::Step{};
    if (!step.pieces.empty())
      block = central_.take_pieces(step.pieces, request.shape().size, claim);
    lock.unlock();

    if (block == nullptr) {
      // Under a finished stamp of the queue's own, new memory merges with what the queue has freed.
      const bool has_grown = grower_.grow(step, {&queue, 0});
      review_headroom(request.shape().size);
      if (!has_grown) return nullptr;
      continue;
    }
    order(block, claim);
    Undo taking([&] {
      const std::lock_guard relock(central_);
      central_.put(block);
    });
    if (step.pieces.empty() || grower_.stitcher().stitch(*block, std::move(step.pieces))) {
      taking.keep();
      return block;
    }
    means.stitch = false;
  }
}

// Makes the claim's queue wait, after which its own stamp covers the blocks.
void Supply::order(Block* blocks, const Claim& claim) {
  Undo taking([&] {
    StampSet stamps = claim.awaited();
    stamps.add(claim.own());
    const std::lock_guard lock(central_);
    while (blocks != nullptr) central_.put_shared(std::exchange(blocks, blocks->next), stamps);
  });
  Stamp ordered = claim.own();
  if (!claim.awaited().empty()) {
    for (const Stamp stamp : claim.awaited()) claim.queue().wait_for(stamp);
    ordered = claim.queue().close();
    ++waits_;
  }
  taking.keep();
  for (; blocks != nullptr; blocks = blocks->next) blocks->stamp = ordered;
}

// A limit or the driver has refused. A queue that waited on a late event could close a cycle with
// the program's own waits, so the host polls for those instead, and gives up in the end.
Block* Supply::last_resort(const Request& request, Timeline& queue) {
  constexpr Means kAtOnce{.effort = Effort::kAnyZone};
  constexpr Means kByWaiting{.effort = Effort::kAnyZone, .wait = true};
  constexpr Means kUnstitched{.effort = Effort::kAnyZone, .wait = true, .stitch = false};
  const std::size_t needed = request.heap_shape().size;
  Patience patience(queues_, settings_.max_wait);
  std::size_t pending_before = kUnlimited;
  for (;;) {
    reclaimer_.reclaim(Drain::kAllBlocks, nullptr);
    std::unique_lock lock(central_);
    central_.dismantle_empty_slabs();
    const std::size_t free_bytes = central_.free_bytes();
    const std::size_t pending = central_.pending_bytes(nullptr);
    const bool is_work_pending = !central_.unfinished_work().empty();
    lock.unlock();
    // Nothing but a free can help then, and the cache is best left as it is.
    if (!request.is_small() &&
        less_or_zero(needed, free_bytes) > quota_.headroom(Quota::Bound::kLimit)) {
      return nullptr;
    }

    if (Block* const block = take(request, queue, kAtOnce)) return block;
    if (Block* const block = take(request, queue, kByWaiting)) return block;
    // A refusal can take the driver long, so it is asked again only after a change.
    if (std::exchange(pending_before, pending) != pending) {
      if (Block* const block = extend(request, queue, kByWaiting)) return block;
    }
    const Trimmed rivals = trim_rivals(needed);
    // Idle pages that could not be stitched are made anew, side by side and small.
    if (rivals.released_bytes != 0 || shrink(needed) != 0) {
      if (Block* const block = extend(request, queue, kByWaiting)) return block;
      if (Block* const block =
              shrink(needed) != 0 ? extend(request, queue, kUnstitched) : nullptr) {
        return block;
      }
    }
    const bool is_worth_another_round =
        rivals.released_bytes != 0 || rivals.pending_bytes != 0 || is_work_pending;
    if (!is_worth_another_round || !patience.pause()) return nullptr;
  }
}

Trimmed Supply::trim_rivals(std::size_t bytes) {
  Trimmed trimmed;
  if (quota_.headroom(Quota::Bound::kBudget) <
      std::min(bytes, quota_.headroom(Quota::Bound::kLimit))) {
    trimmed = quota_.budget()->pools().trim(bytes, this);
  }
  if (trimmed.released_bytes == 0 && quota_.tightest() == Quota::Bound::kDevice) {
    const Trimmed on_device = device_pools_.trim(bytes, this);
    trimmed = {on_device.released_bytes, trimmed.pending_bytes + on_device.pending_bytes};
  }
  return trimmed;
}

Trimmed Supply::trim(std::size_t bytes) {
  if (bytes == 0) return {};
  reclaimer_.reclaim(Drain::kAllBlocks, nullptr);
  std::unique_lock lock(central_);
  central_.dismantle_empty_slabs();
  const std::size_t pending = central_.pending_bytes(nullptr);
  lock.unlock();
  return {shrink(bytes), pending};
}

std::size_t Supply::shrink(std::size_t bytes) {
  const std::lock_guard lock(grower_);
  const std::size_t released = grower_.shrink(bytes);
  if (released != 0) review_headroom(0);
  return released;
}

void Supply::set_limit(std::size_t limit) {
  {
    const std::lock_guard lock(grower_);
    quota_.set_limit(limit);
    review_headroom(0);
  }
  trim_to(limit);
}

bool Supply::take_initial_size() {
  const std::size_t size = settings_.initial_size;
  if (size > quota_.capacity()) return false;
  const Request request(std::max(size, kMinPage), kMinAlignment);
  Block* const block = obtain(request, timelines_.whole_device());
  if (block == nullptr) return false;
  const std::lock_guard lock(central_);
  central_.put(block);
  central_.settle(Heap::Merging::kAbsorbReady);
  // Until the pool has to grow, so that work that fits needs no driver call.
  central_.allow_side_zones_to_grow(false);
  return true;
}

void Supply::review_headroom(std::size_t next_growth) {
  const std::size_t headroom = quota_.headroom();
  is_near_limit_ = headroom < std::max(quota_.reserved() / 8, next_growth);
  review_event_allowance();
  const std::lock_guard lock(central_);
  central_.allow_side_zones_to_grow(headroom >= kMinHeadroomForSideZones);
}

void Supply::review_event_allowance() {
  const std::size_t bytes =
      std::min(kBytesBetweenEvents, settings_.max_pending.value_or(kUnlimited));
  if ((is_near_limit_ || bytes == 0) && timelines_.count() > 1) {
    event_allowance_ = kEventAtEveryFree;
  } else {
    event_allowance_ = caches_.count() > 1 ? static_cast<std::int64_t>(bytes) : kNoEvents;
  }
}

std::optional<Extent> Supply::reservation_of(Address address) {
  const std::lock_guard lock(grower_);
  return grower_.backing().reservation_of(address);
}

}  // namespace streampool::engine
