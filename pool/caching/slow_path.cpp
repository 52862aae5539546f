#include "pool/caching/slow_path.hpp"

#include <chrono>
#include <optional>
#include <utility>

#include "pool/order/interruption.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {

using Drain = CentralHeap::Drain;
using Effort = Arena::Effort;
using policy::GrowthGoal;

// The cheapest source of memory comes first.
Block* SlowPath::obtain(Miss& miss) {
  if (miss.request.layout().size > quota_.capacity()) return nullptr;
  if (Block* const block = grow_without_search(miss)) return block;
  if (Block* const block = reclaim_and_search(miss)) return block;
  if (Block* const block = narrow_fences(miss)) return block;
  if (Block* const block = await_device(miss)) return block;
  if (Block* const block = await_backlog_or_grow(miss)) return block;
  return retry_until_deadline(miss);
}

// Only among many queues, where a search of them all takes time in proportion to the pool. If the
// last one lasted for only a small share of the pool's size, there is too little slack for the
// next.
Block* SlowPath::grow_without_search(Miss& miss) {
  const std::size_t size = miss.request.heap_layout().size;
  if (!mapper_.can_map() ||
      !policy::may_skip_search(monitor_.load(), size, settings_.initial_size) ||
      central_.turnover() + size >
          (miss.request.is_small() ? next_small_search_ : next_large_search_)) {
    return nullptr;
  }
  return mapper_.take_or_grow(miss, {.effort = Effort::kQuick});
}

// Takes in other queues' caches and finished frees, and looks at every hole and kept window.
Block* SlowPath::reclaim_and_search(Miss& miss) {
  const policy::PoolLoad load = monitor_.load();
  const bool is_small = miss.request.is_small();
  if (load.queue_count > 1) {
    reclaimer_.review(load);
    reclaimer_.reclaim_for(miss.request, miss.queue);
  }
  if (policy::has_many_queues(load.active_queue_count)) {
    const std::size_t interval = policy::search_interval(load, settings_.min_growth);
    if (interval != 0 && !is_excessive(miss, central_.backlog(miss))) {
      (is_small ? next_small_search_ : next_large_search_) = central_.turnover() + interval;
    } else {
      next_small_search_ = next_large_search_ = 0;
    }
  }
  return central_.take(miss, {});
}

// Makes ready the memory that is pending only because it merged with other queues' frees.
Block* SlowPath::narrow_fences(Miss& miss) {
  const bool has_helped = monitor_.load().queue_count > 1 && central_.narrow_fences(miss.queue);
  return has_helped ? central_.take(miss, {}) : nullptr;
}

// Memory under a device-wide fence passes on only after an event for the whole device. That may
// void a capture which the pool has not heard of, so it is recorded only in place of a call to the
// driver for memory, and only for enough bytes to matter.
Block* SlowPath::await_device(Miss& miss) {
  const std::size_t size = miss.request.heap_layout().size;
  const std::optional<CentralHeap::DeviceBacklog> awaited = central_.device_backlog(&miss.queue);
  // A framework's own blocks will return once their other users are done. The event would let those
  // users take them first, and this queue would have to grow again.
  if (!awaited || awaited->returning_bytes >= size) return nullptr;
  const policy::Backlog others = central_.backlog(miss);
  if (!policy::is_worth_device_event(others, size)) return nullptr;
  // Device memory is bounded by the device, but pinned memory would pile up without end.
  const bool is_needed =
      kind_ != MemoryKind::kDevice &&
      awaited->whole_device_bytes > policy::tolerated_backlog(others.peak_in_use, size);
  reclaimer_.reclaim(Drain::kLargeBlocks, &miss.queue,
                     is_needed ? DeviceEvent::kNeeded : DeviceEvent::kIfHarmless);
  return central_.take(miss, {});
}

// A wait between queues can hang a correct program, so while the pool can grow only `max_pending`
// allows one. A short pause on the host cannot.
Block* SlowPath::await_backlog_or_grow(Miss& miss) {
  const policy::Backlog others = central_.backlog(miss);
  if (!is_excessive(miss, others)) {
    miss.goal = policy::growth_goal(monitor_.load(), others);
    return mapper_.take_or_grow(miss, {});
  }
  miss.goal = GrowthGoal::kLeastMemory;
  const bool is_bounded = monitor_.load().max_pending.has_value();
  if (Block* const block = is_bounded ? await_backlog(miss) : pause_before_growing(miss))
    return block;
  return mapper_.take_or_grow(miss, {.may_wait = is_bounded});
}

Block* SlowPath::await_backlog(Miss& miss) {
  if (Block* const block = central_.take(miss, {.may_wait = true})) return block;
  // These cannot wait on the device. In a capture no event would end their wait on the host.
  const bool polls = miss.queue.is_host() || miss.queue.is_framework();
  if (!polls || device_.family().is_capture_known()) return pause_before_growing(miss);
  PollDeadline deadline(queues(), settings_.max_wait);
  while (is_excessive(miss, central_.backlog(miss)) && deadline.pause()) {
    throw_if_interrupted();
    reclaimer_.reclaim(Drain::kAllBlocks, &miss.queue, DeviceEvent::kNeeded);
    if (Block* const block = central_.take(miss, {})) return block;
  }
  return nullptr;
}

Block* SlowPath::pause_before_growing(Miss& miss) {
  PollDeadline deadline(queues(), settings_.max_wait);
  policy::GrowthPause& pause = mapper_.growth_pause();
  for (policy::Backlog last = central_.backlog(miss); is_excessive(miss, last);) {
    const std::chrono::nanoseconds start = queues().now();
    if (!deadline.pause(pause.limit(miss.request.heap_layout().size))) break;
    throw_if_interrupted();
    reclaimer_.reclaim(Drain::kAllBlocks, &miss.queue);
    const policy::Backlog before = std::exchange(last, central_.backlog(miss));
    // A framework's memory returns only as the whole device runs dry, which does cost time.
    pause.note_poll(queues().now() - start,
                    last.bytes < before.bytes && !miss.queue.is_framework());
    if (Block* const block = central_.take(miss, {})) return block;
  }
  return nullptr;
}

// A limit or the driver has refused. A queue that waited on a late event could close a cycle with
// the program's own waits, so the host polls for those instead, and gives up in the end.
Block* SlowPath::retry_until_deadline(Miss& miss) {
  PollDeadline deadline(queues(), settings_.max_wait);
  for (int round = 1;; ++round) {
    const auto [block, is_worth_waiting] = try_every_source(miss);
    if (block != nullptr) return block;
    if (!(is_worth_waiting && deadline.pause()) && round >= policy::kMinRoundsBeforeFailing)
      return nullptr;
    throw_if_interrupted();
  }
}

SlowPath::Outcome SlowPath::try_every_source(Miss& miss) {
  const std::size_t size = miss.request.heap_layout().size;
  mapper_.release_retired();
  const std::size_t retired = mapper_.retired().bytes();
  const PageMapper::Idle idle = mapper_.gather_idle();
  // A small block may need only a slot, which the figures do not show.
  const std::size_t missing = miss.request.is_small() ? 0 : less_or_zero(size, idle.free_bytes);
  // Only a free can help then, and the pool is best left as it is.
  if (less_or_zero(missing, retired) > idle.headroom_under_limit) return {};

  const SearchOptions anywhere{
      Effort::kExhaustive, policy::may_wait_when_full(monitor_.load(), miss.queue.is_framework())};
  const auto grow = [&](GrowthGoal goal) {
    miss.goal = goal;
    return mapper_.take_or_grow(miss, anywhere);
  };
  if (Block* const block = central_.take(miss, {.effort = Effort::kExhaustive})) return {block};
  if (Block* const block = central_.take(miss, anywhere)) return {block};
  if (Block* const block = grow(GrowthGoal::kLeastMemory)) return {block};
  const Trimmed siblings = quota_.trim_siblings(size, trim_pool_);
  if (siblings.released_bytes != 0) {
    if (Block* const block = grow(GrowthGoal::kLeastMemory)) return {block};
  }
  // Idle pages that are in another zone, or cannot be stitched, are made anew side by side.
  for (const GrowthGoal goal : {GrowthGoal::kLeastMemory, GrowthGoal::kNoWindow}) {
    // A window that was refused has left its pages in pieces, and perhaps under a new fence.
    mapper_.gather_idle();
    if (mapper_.shrink(quota_.with_excess(size)) == 0) break;
    if (Block* const block = grow(goal)) return {block};
  }
  const std::size_t outside = siblings.pending_bytes + retired;
  return {.is_worth_waiting = (idle.is_work_pending || outside != 0) &&
                              less_or_zero(missing, outside) <= quota_.headroom_at_refusal()};
}

}  // namespace streampool::engine
