// The way of a pool that is not plain: one with a loan, an observer, a knob that every call must
// heed, or memory that AddressSanitizer sees.
#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>
#include <vector>

#include "pool/base/scope_guard.hpp"
#include "pool/debug/debugger.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/graph/table.hpp"
#include "pool/order/poll_deadline.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {

Address Pool::allocate_with_extras(std::size_t size, std::size_t alignment, Timeline& queue) {
  if (debugger_ != nullptr) catch_up_with_frees();
  if (observer_ != nullptr) observer_->before_allocation();
  const std::uint64_t driver_calls = supply_.driver_calls();
  Block* const block = allocate_any(size, alignment, queue);
  if (block == nullptr) {
    if (observer_ != nullptr) observer_->after_slow_call();
    return 0;
  }
  ScopeGuard allocating([&] {
    // A fill may be under way. A free on the host needs no further driver call.
    set_fence(*block, queue.is_host() ? queue.whole_device().now() : queue.try_close());
    deallocate_any(*block, device_.timelines().host());
  });
  const Address address = prepare_contents(*block, alignment, queue);
  allocating.dismiss();
  if (observer_ != nullptr) {
    observer_->on_allocated({address, size}, alignment, block->fence);
    if (supply_.driver_calls() != driver_calls) observer_->after_slow_call();
  }
  return address;
}

Block* Pool::allocate_any(std::size_t size, std::size_t alignment, Timeline& queue) {
  const std::size_t needed = debugger_ != nullptr ? Debugger::with_guards(size, alignment) : size;
  if (needed > kMaxRequest) return nullptr;
  if (is_unpooled(size)) return allocate_unpooled(needed, alignment, queue, size);
  const std::size_t rounded = std::max(needed, settings_.min_bucket_size);
  return BlockMap::find(allocate_pooled(rounded, alignment, cache_of(queue), size));
}

// Gives the program's address. A new fence keeps what is written from a queue that frees the block
// unused.
Address Pool::prepare_contents(Block& block, std::size_t alignment, Timeline& queue) {
  const Address start = to_program(block.address);
  const std::size_t size = block.requested;
  if (debugger_ != nullptr) {
    const Address address = start + Debugger::front_guard(alignment);
    set_fence(block, debugger_->admit(block, start, {address, size}, queue));
    return address;
  }
  if (asan_ != nullptr) asan_->open({start, size});
  if (settings_.zero_init) {
    const std::size_t cleared = asan_ != nullptr ? size : round_up(size, kMinAlignment);
    device_.fill({start, cleared}, std::byte{0}, queue);
    set_fence(block, queue.cover());
  }
  return start;
}

// After an allocation has failed. True if it is worth trying again.
bool Pool::make_room(std::size_t size, Retries& retries) {
  if (graphs_->retry()) return true;
  if (size <= supply_.quota().capacity() && await_dropped_graph(retries.dropped_graphs)) {
    return true;
  }
  if (debugger_ != nullptr && debugger_->give_way(++retries.failures)) return true;
  retries.failures = 0;
  return ask_program_for_memory(size);
}

// The driver tells of a graph's end a moment after the program has destroyed it, and until then
// nothing tells it from a graph that lives. True if the count of dropped ones has changed.
bool Pool::await_dropped_graph(std::uint64_t& dropped_graphs) {
  constexpr std::chrono::nanoseconds kLongestNotice = std::chrono::milliseconds(100);
  const Family& family = device_.family();
  PollDeadline deadline(device_.backend().queues(), std::min(settings_.max_wait, kLongestNotice));
  while (family.dropped_graph_count() == dropped_graphs) {
    if (family.graph_count() == dropped_graphs || !deadline.pause()) return false;
  }
  dropped_graphs = family.dropped_graph_count();
  return true;
}

void Pool::deallocate_with_extras(Address address, Timeline& queue) {
  if (graphs_->deallocate(address, queue)) return;
  Block& block = any_block(address);
  if (observer_ != nullptr) tell_of_free(address, block, queue);
  deallocate_watched(address, block, queue);
}

void Pool::deallocate_watched(Address address, Block& block, Timeline& queue) {
  if (debugger_ != nullptr) return quarantine(address, block, queue);
  if (asan_ == nullptr) return deallocate_any(block, queue);
  // First, since another thread may have the memory as soon as it is free.
  const Extent extent{address, block.requested};
  follows_all_work(block, queue) ? asan_->close_behind(extent, queue)
                                 : asan_->close(extent, close_users(block, queue));
  ScopeGuard closing([&] { asan_->open(extent); });
  deallocate_any(block, queue);
  closing.dismiss();
}

void Pool::tell_of_free(Address address, const Block& block, Timeline& queue) {
  std::vector<Timeline*> users;
  notes_.for_each_user(block, queue, [&](Timeline& user) {
    users.push_back(user.is_raw() ? &user.whole_device() : &user);
  });
  Timeline* const origin = block.fence.timeline;
  if (queue.is_host() && !origin->has_event_per_free() && origin != &queue) users.push_back(origin);
  observer_->on_free({address, block.requested}, queue, users);
}

void Pool::deallocate_any(Block& block, Timeline& queue) {
  if (is_unpooled(block.requested)) return deallocate_unpooled(block, queue);
  const std::size_t size = block.size;
  deallocate_pooled(block, queue);
  logging_failure("giving back idle memory", [&] { limit_what_is_kept(size, queue); });
}

void Pool::limit_what_is_kept(std::size_t freed_bytes, Timeline& queue) {
  if (settings_.capacity == 0) {
    QueueCache& cache = cache_of(queue);
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.drain_small(central_);
  }
  if (settings_.max_idle == kUnlimited) return;
  // Less than a page seldom frees one, and a trim is slow.
  if (freed_since_trim_.fetch_add(freed_bytes) + freed_bytes < kMinPage) return;
  freed_since_trim_ = 0;
  const std::size_t excess = excess_idle_bytes();
  if (excess != 0 && !supply_.would_block_to_trim()) supply_.trim(excess);
}

std::size_t Pool::excess_idle_bytes() {
  if (settings_.max_idle == kUnlimited) return 0;
  return less_or_zero(less_or_zero(supply_.quota().reserved(), allocated_bytes()),
                      settings_.max_idle);
}

Block* Pool::allocate_unpooled(std::size_t size, std::size_t alignment, Timeline& queue,
                               std::size_t requested) {
  QueueCache& cache = cache_of(queue);
  const Layout layout{round_up(size, kMinAlignment), std::max(alignment, kMinAlignment)};
  Block* block = nullptr;
  Misses cost{.count = 1};
  Retries retries{.dropped_graphs = device_.family().dropped_graph_count()};
  while ((block = supply_.obtain_unpooled(layout, cost)) == nullptr) {
    if (!make_room(requested, retries)) return nullptr;
  }
  block->fence = {&queue, 0};
  const std::lock_guard cache_lock(cache);
  const std::lock_guard central_lock(central_);
  hand_out(*block, requested, cache);
  cache.count_miss(*block, cost);
  cache.report(central_);
  return block;
}

void Pool::deallocate_unpooled(Block& block, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  FenceSet fences = close_users(block, queue);
  notes_.forget(block);
  {
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.count_free(block);
    cache.report(central_);
    supply_.unpooled().retire(block, std::move(fences));
  }
  logging_failure("giving back an unpooled block", [&] {
    // Only for a synchronous free is it worth asking the queues.
    if (queue.is_host() ? !supply_.would_block_to_trim() : !supply_.blocks_to_trim()) {
      supply_.release_unpooled();
    }
  });
}

}  // namespace streampool::engine
