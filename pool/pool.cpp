#include "pool/pool.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "pool/debug/debugger.hpp"
#include "pool/graph/table.hpp"

namespace streampool::engine {
namespace {

bool needs_no_extras(const PoolContext& context, const Settings& settings) {
  return !context.loan && context.observer == nullptr && !settings.zero_init &&
         settings.max_poolable_size == kUnlimited && settings.max_idle == kUnlimited &&
         settings.min_bucket_size <= kMinAlignment && settings.capacity != 0 && !settings.debug &&
         SegmentSource::asan_view(context, settings.mapping) == nullptr;
}

}  // namespace

Pool::Pool(const PoolContext& context, const Settings& settings)
    : is_plain_(needs_no_extras(context, settings)),
      settings_(settings),
      device_(context.device),
      observer_(context.observer),
      asan_(SegmentSource::asan_view(context, settings.mapping)),
      debugger_(settings.debug ? make_debugger(context) : nullptr),
      central_(*this, std::max<std::size_t>(settings.capacity.value_or(kUnlimited), 1)),
      supply_(context, settings, central_, caches_, reclaimer_),
      graphs_(std::make_unique<GraphTable>(*this, device_)) {
  supply_.before_each_trim([this] {
    graphs_->retry();
    return debugger_ != nullptr ? debugger_->empty_quarantine() : 0;
  });
  if (context.loan) {
    supply_.adopt(loan_.emplace(*context.loan, *this).shadow());
  } else if (settings.release_after) {
    ticker_.emplace(*settings.release_after / IdleRelease::kTicks,
                    [this] { idle_release_.tick(); });
  }
}

Pool::~Pool() {
  ticker_.reset();
  supply_.close();
}

QueueCache& Pool::add_queue(Timeline& queue) {
  {
    const std::lock_guard lock(central_);
    central_.add_queue(queue);
    central_.add_queue(queue.whole_device());
  }
  QueueCache& cache = caches_.add(queue, settings_.capacity);
  supply_.review_event_allowance();
  return cache;
}

[[gnu::always_inline]] inline Block* Pool::take_quickly(
    const Request& request, Timeline& queue, std::unique_lock<QueueCache>& lock,
    std::unique_lock<CentralHeap>& central_lock) {
  QueueCache& cache = *lock.mutex();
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
  ReuseFilter filter(queue);
  Block* const block = central_.take(request, filter, CentralHeap::Effort::kQuick);
  if (block == nullptr) cache.drain_large(central_);
  for (Block* taken = block; taken != nullptr; taken = taken->next) taken->fence = filter.own();
  return block;
}

Address Pool::allocate_uncached(std::size_t size, std::size_t alignment, QueueCache& cache,
                                std::size_t requested) {
  std::unique_lock lock(cache, std::adopt_lock);
  std::unique_lock central_lock(central_);
  Miss miss{{size, alignment}, cache.queue()};
  Block* block = take_quickly(miss.request, miss.queue, lock, central_lock);
  if (block == nullptr) {
    central_lock.unlock();
    lock.unlock();
    Retries retries{.dropped_graphs = device_.family().dropped_graph_count()};
    while ((block = supply_.obtain(miss)) == nullptr) {
      if (loan_ && miss.request.is_small()) {
        // A loan may have no room for a slab, and yet for the least large block.
        miss.request = {kMaxSmallSize + 1, alignment};
        continue;
      }
      if (!make_room(requested, retries)) return 0;
      reclaimer_.reclaim(Reclaimer::Drain::kAllBlocks, nullptr);
    }
    lock.lock();
    central_lock.lock();
  }
  Block* spare = block->next;
  const Address address = hand_out(*block, requested, cache);
  cache.count_miss(*block, miss.cost);
  cache.report(central_);
  central_lock.unlock();
  while (spare != nullptr) cache.push_small(std::exchange(spare, spare->next));
  return address;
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
  const ScopeGuard entering([] { is_in_handler = false; });
  return (*handler)(size);
}

// Covers all work on a block that `queue` frees.
FenceSet Pool::close_users(const Block& block, Timeline& queue) {
  FenceSet fences;
  if (!queue.follows(block.fence)) fences.add(block.fence);
  notes_.for_each_user(block, queue,
                       [&](Timeline& user) { fences.add(user.close_from_outside()); });
  for (const Fence fence : notes_.work_on(block)) fences.add(fence);
  fences.add(queue.close());
  return fences;
}

// A graph's block is either none of the pool's, or at the start of one that has notes.
void Pool::deallocate_unusual(Address address, Timeline& queue) {
  if (!graphs_->deallocate(address, queue)) deallocate_pooled(any_block(address), queue);
}

// Whether `queue`'s later work comes after all declared work on the block.
bool Pool::is_last_user(const Block& block, Timeline& queue) {
  bool has_other_users = false;
  notes_.for_each_user(block, queue, [&](const Timeline& /*user*/) { has_other_users = true; });
  return !has_other_users && (block.fence.precedes(queue) || queue.follows(block.fence)) &&
         notes_.work_on(block).empty();
}

void Pool::deallocate_shared(Block& block, Timeline& queue, QueueCache& cache) {
  // A tag, a use on this very queue, or a wait that the program has made, is no reason for an
  // event.
  if (is_last_user(block, queue)) {
    // Its event may fail, and the block then keeps its notes.
    if (queue.has_event_per_free()) return deallocate_with_event(block, queue, cache);
    notes_.forget(block);
    return deallocate_alone(block, queue, cache);
  }
  FenceSet fences = close_users(block, queue);
  const std::lock_guard cache_lock(cache);
  const std::lock_guard central_lock(central_);
  central_.reserve_shared();
  block.is_live = false;
  cache.count_free(block);
  cache.report(central_);
  notes_.forget(block);
  central_.put_shared(&block, std::move(fences));
}

void Pool::deallocate_with_event(Block& block, Timeline& queue, QueueCache& cache) {
  const Fence fence = queue.has_event_per_free() ? queue.close() : queue.try_close();
  notes_.forget(block);
  cache.lock();
  take_back(block, fence, cache);
}

void Pool::spill(const Block& surplus, Timeline& queue, QueueCache& cache) {
  std::unique_lock lock(cache, std::adopt_lock);
  if (!surplus.is_small()) cache.prefetch_large();
  std::unique_lock central_lock(central_);
  if (!surplus.is_small()) return cache.drain_large(central_);
  const BucketIndex bucket = surplus.bucket;
  const std::size_t count = cache.halve_small(bucket, central_);
  central_lock.unlock();
  // Small blocks count toward an event only here, where they come within other queues' reach.
  const bool is_event_due =
      cache.is_event_due(kBuckets[bucket].size * count, supply_.event_allowance());
  lock.unlock();
  if (is_event_due && !queue.has_event_per_free()) queue.try_close();
}

void Pool::deallocate_on_host(Address address) {
  Timeline& host = device_.timelines().host();
  if (graphs_->deallocate(address, host)) return;
  Block& block = any_block(address);
  if (observer_ != nullptr) tell_of_free(address, block, host);
  if (!block.fence.timeline->is_host())
    set_fence(block, block.fence.timeline->cover_from_outside());
  deallocate_watched(address, block, host);
}

// An snapshot reads live blocks' fences.
void Pool::set_fence(Block& block, Fence fence) {
  const std::lock_guard lock(central_);
  block.fence = fence;
}

void Pool::record_use(Address address, Timeline& queue) {
  if (!graphs_->record_use(address, queue)) add_user(address, queue);
}

void Pool::add_user(Address address, Timeline& queue) {
  Block& block = any_block(address);
  prepare_for_fences_of(queue);
  notes_.add_user(block, queue);
}

void Pool::add_work(Address address, const FenceSet& work) {
  Block& block = any_block(address);
  for (const Fence fence : work) prepare_for_fences_of(*fence.timeline);
  notes_.add_work(block, work);
}

void Pool::prepare_for_fences_of(Timeline& queue) {
  if (&queue != &queue.whole_device()) {
    cache_of(queue);
    return;
  }
  const std::lock_guard lock(central_);
  central_.add_queue(queue);
}

std::weak_ptr<const void> Pool::lifetime_of(Address address) {
  const std::shared_ptr<const void> in_graph = graphs_->lifetime_of(address);
  return in_graph != nullptr ? in_graph : notes_.lifetime_of(any_block(address));
}

void Pool::set_tag(Address address, std::string_view tag) {
  // Snapshots show a graph's memory, and not the blocks in it.
  if (graphs_->lifetime_of(address) != nullptr) return;
  notes_.set_tag(any_block(address), tag);
  if (debugger_ != nullptr) debugger_->set_tag(address, tag);
  if (observer_ != nullptr) observer_->on_tagged(address, tag);
}

}  // namespace streampool::engine
