#include "pool/caching/slow_path.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {
namespace {

using Aim = Grower::Aim;
using Drain = Reclaimer::Drain;
using Effort = CentralHeap::Effort;

constexpr std::int64_t kNoEvents = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kEventAtEveryFree = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kBytesBetweenEvents = 32 * kMiB;

/// Room made under one bound can bring up the next, and other threads move memory meanwhile.
constexpr int kMinRounds = 4;
constexpr std::size_t kMinHeadroomForSideZones = 128 * kMiB;
constexpr std::size_t kSlackShareInCrowd = 128;

/// Without `max_pending`, the backlog past which a miss is worth a short pause on the host.
std::size_t tolerated_backlog(std::size_t peak_in_use, std::size_t request) {
  const std::size_t allowed = std::max(512 * kMiB, peak_in_use / 8 * 5);
  return request < allowed / 128 ? allowed / 2 * 3 : allowed;
}

}  // namespace

SlowPath::SlowPath(const PoolContext& context, const Settings& settings, CentralHeap& central,
                   const CacheTable& caches, Reclaimer& reclaimer)
    : event_allowance_(kNoEvents),
      max_pending_(settings.max_pending.value_or(0)),
      has_max_pending_(settings.max_pending.has_value()),
      queues_(context.device.backend().queues()),
      device_(context.device),
      siblings_(device_.siblings(context.kind)),
      kind_(context.kind),
      observer_(context.observer),
      settings_(settings),
      central_(central),
      caches_(caches),
      reclaimer_(reclaimer),
      quota_(context.memory(), settings.limit, context.budget),
      slabs_(context, settings.mapping),
      grower_(context, settings, central, reclaimer, slabs_, quota_),
      unpooled_(slabs_, quota_, central.owner()) {
  central_.add_queue(device_.timelines().whole_device());
  among_siblings_.emplace(siblings_, *this);
  if (context.budget) in_budget_.emplace(context.budget->pools(), *this);
  review_headroom(0);
}

Block* SlowPath::obtain(Miss& miss) {
  const Request& request = miss.request;
  Timeline& queue = miss.queue;
  if (request.layout().size > quota_.capacity()) return nullptr;
  const bool has_company = caches_.count() > 1;
  if (should_grow_at_once(request)) {
    if (Block* const block = extend(miss, {.effort = Effort::kQuick})) return block;
  }
  // Small blocks too, or queues that have gone quiet would keep their slabs for good.
  if (has_company) {
    reclaimer_.reclaim(request.is_small() ? Drain::kAllBlocks : Drain::kLargeBlocks, &queue);
  }
  if (reclaimer_.is_crowded()) {
    const std::size_t slack = quota_.reserved() / kSlackShareInCrowd;
    const bool may_grow =
        slack >= std::max(settings_.min_growth, kMinPage) && !backlog(request, queue).is_excessive;
    reclaimer_.put_off_next(request, may_grow ? slack : 0);
  }
  if (Block* const block = take(miss, {})) return block;
  if (has_company && narrow_fences(queue)) {
    if (Block* const block = take(miss, {})) return block;
  }
  if (Block* const block = take_behind_device(miss)) return block;
  const Backlog others = backlog(request, queue);
  Means means;
  if (others.is_excessive) {
    if (Block* const block = await_backlog(miss)) return block;
    means.wait = max_pending().has_value();
  } else if (others.is_churning && !is_near_limit_) {
    // A window would seldom serve twice, and mapping it would keep the host from feeding queues.
    means.aim = Aim::kLeastTime;
  }
  if (Block* const block = extend(miss, means)) return block;
  return last_resort(miss);
}

// A search of every queue and every hole takes time in proportion to the pool. If the last one
// lasted for only a small share of the pool's size, there is too little slack to pay for the next.
// Not where the program has sized or bounded the pool, or where it would grow by more than a page.
bool SlowPath::should_grow_at_once(const Request& request) {
  return reclaimer_.is_crowded() && request.heap_layout().size <= kMinPage && !is_near_limit_ &&
         max_pending().value_or(kUnlimited) == kUnlimited && grower_.backing().can_map() &&
         settings_.initial_size <= quota_.reserved() / 2 && reclaimer_.is_put_off(request);
}

// True if that left less pending.
bool SlowPath::narrow_fences(const Timeline& queue) {
  const std::lock_guard lock(central_);
  const std::size_t pending = central_.pending_bytes(&queue);
  if (pending != 0) central_.narrow_fences();
  return central_.pending_bytes(&queue) != pending;
}

SlowPath::Backlog SlowPath::backlog(const Request& request, const Timeline& queue) {
  const std::lock_guard lock(central_);
  peak_in_use_ = std::max(peak_in_use_, less_or_zero(quota_.reserved(), central_.free_bytes()));
  // The request has missed, so any free slot for it awaits another queue.
  const std::size_t bytes =
      central_.pending_bytes(&queue) +
      (request.is_small() ? central_.slabs().free_bytes(request.bucket()) : 0);
  const std::size_t tolerated = tolerated_backlog(peak_in_use_, request.layout().size);
  return {.bytes = bytes,
          .is_excessive = bytes > max_pending().value_or(tolerated),
          .is_churning = bytes > std::max(quota_.reserved() / 8, central_.free_bytes() / 2)};
}

// Memory under a device-wide fence passes on only after an event for the whole device. That may
// void a capture which the pool has not heard of, so it is recorded only in place of a call to the
// driver for memory, and only for enough bytes to matter.
Block* SlowPath::take_behind_device(Miss& miss) {
  const Layout layout = miss.request.heap_layout();
  std::unique_lock lock(central_);
  if (!central_.awaits_device(&miss.queue)) return nullptr;
  // Its own blocks will return once their other users are done. The event would let those users
  // take them first, and this queue would have to grow again.
  if (miss.queue.is_framework() && central_.lent_bytes(miss.queue) >= layout.size) {
    return nullptr;
  }
  // Device memory is bounded by the device, but pinned memory would pile up without end.
  const bool is_needed = kind_ != MemoryKind::kDevice &&
                         central_.unclaimed_bytes() > tolerated_backlog(peak_in_use_, layout.size);
  lock.unlock();
  if (backlog(miss.request, miss.queue).bytes < std::min(layout.size, kMinPage)) return nullptr;
  reclaimer_.reclaim(Drain::kLargeBlocks, &miss.queue,
                     is_needed ? DeviceEvent::kNeeded : DeviceEvent::kIfHarmless);
  return take(miss, {});
}

// A wait between queues can hang a correct program, so while the pool can grow only `max_pending`
// allows one. A short pause on the host cannot.
Block* SlowPath::await_backlog(Miss& miss) {
  if (max_pending()) {
    if (Block* const block = take(miss, {.wait = true})) return block;
    // These cannot wait on the device. In a capture no event would end their wait on the host.
    const bool polls = miss.queue.is_host() || miss.queue.is_framework();
    if (polls && !device_.family().is_capture_known()) return await_on_host(miss);
  }
  return pause_before_growing(miss);
}

Block* SlowPath::await_on_host(Miss& miss) {
  PollDeadline deadline(queues_, settings_.max_wait);
  while (backlog(miss.request, miss.queue).is_excessive && deadline.pause()) {
    reclaimer_.reclaim(Drain::kAllBlocks, &miss.queue, DeviceEvent::kNeeded);
    if (Block* const block = take(miss, {})) return block;
  }
  return nullptr;
}

Block* SlowPath::pause_before_growing(Miss& miss) {
  PollDeadline deadline(queues_, settings_.max_wait);
  const std::size_t size = miss.request.heap_layout().size;
  for (Backlog last = backlog(miss.request, miss.queue); last.is_excessive;) {
    const std::chrono::nanoseconds start = queues_.now();
    if (!deadline.pause(growth_pause_.limit(size))) break;
    reclaimer_.reclaim(Drain::kAllBlocks, &miss.queue, DeviceEvent::kNone);
    const Backlog before = std::exchange(last, backlog(miss.request, miss.queue));
    // A framework's memory returns only as the whole device runs dry, which does cost time.
    const bool has_returned = last.bytes < before.bytes && !miss.queue.is_framework();
    growth_pause_.note_poll(queues_.now() - start, has_returned);
    if (Block* const block = take(miss, {})) return block;
  }
  return nullptr;
}

ReuseFilter SlowPath::make_filter(Timeline& queue, Means means) {
  if (!means.wait || queue.is_host()) return ReuseFilter(queue);
  return ReuseFilter::with_waits(queue, device_.family().slot_count());
}

// From the memory and the windows that the pool has.
Block* SlowPath::take(Miss& miss, Means means) {
  const Request& request = miss.request;
  for (;;) {
    ReuseFilter filter = make_filter(miss.queue, means);
    std::unique_lock lock(central_);
    Block* blocks = central_.take(request, filter, means.effort);
    const bool fits = blocks != nullptr;
    if (!fits && filter.reaches_others()) {
      blocks = central_.take_shared(request.heap_layout().size, filter);
    }
    lock.unlock();
    if (blocks == nullptr) return nullptr;
    order(blocks, filter, miss.cost);
    if (fits) return blocks;
    lock.lock();
    while (blocks != nullptr) central_.put(std::exchange(blocks, blocks->next));
  }
}

// By a new window or new memory. Other threads go on while the driver works, and may take what a
// step has added or counted on; then there is another step.
Block* SlowPath::extend(Miss& miss, Means means) {
  const Request& request = miss.request;
  const std::lock_guard grower_lock(grower_);
  const ScopeGuard counting(
      [&, before = driver_calls()] { miss.cost.driver_calls += driver_calls() - before; });
  for (;;) {
    ReuseFilter filter = make_filter(miss.queue, means);
    std::unique_lock lock(central_);
    Block* block = central_.take(request, filter, means.effort);
    // Growing is then the lesser evil, unless it has been refused.
    if (means.effort != Effort::kAnyZone && means.aim == Aim::kLeastMemory &&
        grower_.stitcher().is_overrun()) {
      means.aim = Aim::kNoWindow;
    }
    Grower::Step step =
        block == nullptr ? grower_.plan(request, filter, means.aim) : Grower::Step{};
    if (!step.pieces.empty()) {
      block = central_.take_pieces(step.pieces, request.layout().size, filter);
    }
    lock.unlock();

    if (block == nullptr) {
      // Under a finished fence of the queue's own, new memory merges with what the queue has freed.
      // With no search, though, other queues would not find the rest of it.
      const Fence fence = means.effort == Effort::kQuick ? Fence{} : Fence{&miss.queue, 0};
      const std::size_t reserved = quota_.reserved();
      const std::chrono::nanoseconds start = queues_.now();
      const bool has_grown = grower_.grow(step, fence);
      if (has_grown) growth_pause_.note_growth(quota_.reserved() - reserved, queues_.now() - start);
      review_headroom(request.layout().size);
      if (!has_grown) return nullptr;
      continue;
    }
    order(block, filter, miss.cost);
    ScopeGuard taking([&] {
      const std::lock_guard relock(central_);
      central_.put(block);
    });
    const bool needs_window = !step.pieces.empty();
    if (!needs_window || grower_.stitcher().stitch(*block, std::move(step.pieces))) {
      miss.cost.stitches += needs_window ? 1 : 0;
      taking.dismiss();
      return block;
    }
    means.aim = Aim::kNoWindow;
  }
}

// Makes the filter's queue wait, after which its own fence covers the blocks.
void SlowPath::order(Block* blocks, const ReuseFilter& filter, Misses& cost) {
  ScopeGuard taking([&] {
    FenceSet fences = filter.awaited();
    fences.add(filter.own());
    const std::lock_guard lock(central_);
    while (blocks != nullptr) central_.put_shared(std::exchange(blocks, blocks->next), fences);
  });
  Fence ordered = filter.own();
  if (!filter.awaited().empty()) {
    for (const Fence fence : filter.awaited()) filter.queue().wait_for(fence);
    ordered = filter.queue().cover_wait();
    ++waits_;
    ++cost.waits;
  }
  taking.dismiss();
  for (; blocks != nullptr; blocks = blocks->next) blocks->fence = ordered;
}

// A limit or the driver has refused. A queue that waited on a late event could close a cycle with
// the program's own waits, so the host polls for those instead, and gives up in the end.
Block* SlowPath::last_resort(Miss& miss) {
  PollDeadline deadline(queues_, settings_.max_wait);
  for (int round = 1;; ++round) {
    const auto [block, is_worth_waiting] = try_every_source(miss);
    if (block != nullptr) return block;
    if (!(is_worth_waiting && deadline.pause()) && round >= kMinRounds) return nullptr;
  }
}

SlowPath::Outcome SlowPath::try_every_source(Miss& miss) {
  const Request& request = miss.request;
  release_unpooled();
  const std::size_t unpooled = unpooled_.pending_bytes();
  const Idle idle = gather_idle();
  // A small block may need only a slot, which the figures do not show.
  const std::size_t missing =
      request.is_small() ? 0 : less_or_zero(request.layout().size, idle.free_bytes);
  // Only a free can help then, and the pool is best left as it is.
  if (less_or_zero(missing, unpooled) > idle.headroom_under_limit) return {};

  // A framework's own allocator would wait on the host here, and not hold up a stream.
  const std::size_t unless_set = miss.queue.is_framework() ? kUnlimited : 0;
  const Means by_waiting{.effort = Effort::kAnyZone,
                         .wait = max_pending().value_or(unless_set) != kUnlimited};
  if (Block* const block = take(miss, {.effort = Effort::kAnyZone})) return {block};
  if (Block* const block = take(miss, by_waiting)) return {block};
  if (Block* const block = extend(miss, by_waiting)) return {block};
  const Trimmed siblings = trim_siblings(request.heap_layout().size);
  if (siblings.released_bytes != 0) {
    if (Block* const block = extend(miss, by_waiting)) return {block};
  }
  if (Block* const block = remake(miss, by_waiting)) return {block};
  const std::size_t outside = siblings.pending_bytes + unpooled;
  return {.is_worth_waiting = (idle.is_work_pending || outside != 0) &&
                              less_or_zero(missing, outside) <= quota_.headroom_at_refusal()};
}

Block* SlowPath::obtain_unpooled(Layout layout, Misses& cost) {
  if (layout.size > quota_.capacity()) return nullptr;
  PollDeadline deadline(queues_, settings_.max_wait);
  const bool may_release = unpooled_.pending_bytes() != 0 && !would_block_to_trim();
  for (int round = 1;; ++round) {
    std::unique_lock lock(grower_);
    const std::uint64_t calls_before = driver_calls();
    if (may_release) unpooled_.release_finished();
    Block* const block = unpooled_.allocate(layout);
    cost.driver_calls += driver_calls() - calls_before;
    review_headroom(0);
    if (block != nullptr) return block;
    lock.unlock();
    Trimmed trimmed = trim(quota_.with_excess(layout.size));
    if (trimmed.released_bytes < layout.size) trimmed += trim_siblings(layout.size);
    if (trimmed.released_bytes != 0) continue;
    const bool is_worth_waiting =
        trimmed.pending_bytes != 0 &&
        less_or_zero(layout.size, trimmed.pending_bytes) <= quota_.headroom_at_refusal();
    if (!(is_worth_waiting && deadline.pause()) && round >= kMinRounds) return nullptr;
  }
}

// Idle pages that are in another zone, or cannot be stitched, are made anew side by side.
Block* SlowPath::remake(Miss& miss, Means means) {
  for (const Aim aim : {Aim::kLeastMemory, Aim::kNoWindow}) {
    // A window that was refused has left its pages in pieces, and perhaps under a new fence.
    gather_idle();
    if (shrink(quota_.with_excess(miss.request.heap_layout().size)) == 0) break;
    means.aim = aim;
    if (Block* const block = extend(miss, means)) return block;
  }
  return nullptr;
}

void SlowPath::set_max_pending(std::optional<std::size_t> bytes) {
  if (bytes) max_pending_ = *bytes;
  has_max_pending_ = bytes.has_value();
  review_event_allowance();
}

bool SlowPath::take_initial_size() {
  const std::size_t size = settings_.initial_size;
  if (size > quota_.capacity()) return false;
  Miss miss{{std::max(size, kMinPage), kMinAlignment}, device_.timelines().whole_device()};
  Block* const block = obtain(miss);
  if (block == nullptr) return false;
  const std::lock_guard lock(central_);
  central_.put(block);
  central_.settle(Heap::Merging::kAbsorbReady);
  // Until the pool has to grow, so that work that fits needs no driver call.
  central_.allow_side_zones_to_grow(false);
  return true;
}

void SlowPath::adopt(Extent loan) {
  const std::lock_guard lock(grower_);
  grower_.adopt(loan);
  review_headroom(0);
}

void SlowPath::review_headroom(std::size_t next_growth) {
  const std::size_t headroom = quota_.headroom();
  is_near_limit_ = headroom < std::max(quota_.reserved() / 8, next_growth);
  review_event_allowance();
  const std::lock_guard lock(central_);
  central_.allow_side_zones_to_grow(headroom >= kMinHeadroomForSideZones);
}

// A hole has the newest fence of its parts, so one free with no event keeps others from waiting for
// any of it. A bound that the program has set would not hold then.
void SlowPath::review_event_allowance() {
  const std::size_t bound = max_pending().value_or(kUnlimited);
  const std::size_t queues = is_near_limit_ || bound == 0
                                 ? std::max(device_.timelines().count(), caches_.count())
                                 : caches_.count();
  const bool is_tight = is_near_limit_ || bound != kUnlimited;
  event_allowance_ = queues <= 1 ? kNoEvents : is_tight ? kEventAtEveryFree : kBytesBetweenEvents;
}

void SlowPath::close() noexcept {
  among_siblings_.reset();
  in_budget_.reset();
  // A pool whose opening failed may have its initial size, and nobody has trimmed it.
  if (caches_.count() == 0) grower_.release_all();
}

void SlowPath::reset_peak() {
  const std::lock_guard lock(grower_);
  quota_.reset_peak();
}

}  // namespace streampool::engine
