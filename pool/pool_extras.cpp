// The way of a pool that is not plain: one with a loan, an observer, or a knob that every call must
// heed.
#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "pool/graph/table.hpp"
#include "pool/pool.hpp"
#include "pool/undo.hpp"

namespace streampool::engine {

Address Pool::allocate_with_extras(std::size_t size, std::size_t alignment, Timeline& queue) {
  if (observer_ != nullptr) observer_->before_allocation();
  const std::uint64_t driver_calls = supply_.driver_calls();
  const std::size_t rounded = std::max(size, settings_.min_bucket_size);
  Block* const block =
      size > settings_.max_poolable_size
          ? allocate_unpooled(size, alignment, queue)
          : BlockMap::find(allocate_pooled(rounded, alignment, cache_of(queue), size));
  if (block == nullptr) {
    if (observer_ != nullptr) observer_->after_slow_call();
    return 0;
  }
  const Address address = to_program(block->address);
  if (settings_.zero_init) {
    Undo allocating([&] { deallocate_any(*block, queue); });
    // The new stamp keeps the memory from a queue that frees the block unused.
    restamp(*block, device_.clear({address, round_up(size, kMinAlignment)}, queue));
    allocating.keep();
  }
  if (observer_ != nullptr) {
    observer_->on_allocated({address, size}, alignment, block->stamp);
    if (supply_.driver_calls() != driver_calls) observer_->after_slow_call();
  }
  return address;
}

void Pool::deallocate_with_extras(Address address, Timeline& queue) {
  if (graphs_->deallocate(address, queue)) return;
  Block& block = any_block(address);
  if (observer_ != nullptr) tell_of_free(block, queue);
  deallocate_any(block, queue);
}

void Pool::tell_of_free(const Block& block, Timeline& queue) {
  std::vector<Timeline*> users;
  for (const TimelineTable::Pin& user : notes_.users_of(block)) {
    if (user.get() != &queue) users.push_back(user->is_raw() ? &user->whole_device() : user.get());
  }
  Timeline* const origin = block.stamp.timeline;
  if (queue.is_host() && !origin->is_eager() && origin != &queue) users.push_back(origin);
  observer_->on_free({to_program(block.address), block.requested}, queue, users);
}

void Pool::deallocate_any(Block& block, Timeline& queue) {
  if (block.requested > settings_.max_poolable_size) return deallocate_unpooled(block, queue);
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

Block* Pool::allocate_unpooled(std::size_t size, std::size_t alignment, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  const Shape shape{round_up(size, kMinAlignment), std::max(alignment, kMinAlignment)};
  Block* block = nullptr;
  Misses cost{.count = 1};
  while ((block = supply_.obtain_unpooled(shape, cost)) == nullptr) {
    if (!ask_program_for_memory(size)) return nullptr;
  }
  block->stamp = {&queue, 0};
  const std::lock_guard cache_lock(cache);
  const std::lock_guard central_lock(central_);
  hand_out(*block, size, cache);
  cache.count_miss(*block, cost);
  cache.report(central_);
  return block;
}

void Pool::deallocate_unpooled(Block& block, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  StampSet stamps = close_users(block, queue);
  notes_.forget(block);
  {
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.count_free(block);
    cache.report(central_);
    supply_.unpooled().retire(block, std::move(stamps));
  }
  logging_failure("giving back an unpooled block", [&] {
    // Only for a synchronous free is it worth asking the queues.
    if (queue.is_host() ? !supply_.would_block_to_trim() : !supply_.blocks_to_trim()) {
      supply_.release_unpooled();
    }
  });
}

}  // namespace streampool::engine
