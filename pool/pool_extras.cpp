// The way of a pool that is not plain: with a loan, with unpooled blocks, or with zeros.
#include <algorithm>
#include <mutex>
#include <utility>

#include "pool/pool.hpp"
#include "pool/undo.hpp"

namespace streampool::engine {

Address Pool::allocate_with_extras(std::size_t size, std::size_t alignment, Timeline& queue) {
  Block* const block = size > settings_.max_poolable_size
                           ? allocate_unpooled(size, alignment, queue)
                           : BlockMap::find(allocate_pooled(size, alignment, queue));
  if (block == nullptr) return 0;
  const Address address = loan_ ? loan_->from_shadow(block->address) : block->address;
  if (settings_.zero_init) {
    Undo allocating([&] { deallocate_any(*block, queue); });
    // The new stamp keeps the memory from a queue that frees the block unused.
    block->stamp = device_.clear({address, round_up(size, kMinAlignment)}, queue);
    allocating.keep();
  }
  return address;
}

void Pool::deallocate_with_extras(Address address, Timeline& queue) {
  deallocate_any(any_block(address), queue);
}

void Pool::deallocate_any(Block& block, Timeline& queue) {
  block.requested > settings_.max_poolable_size ? deallocate_unpooled(block, queue)
                                                : deallocate_pooled(block, queue);
}

Block* Pool::allocate_unpooled(std::size_t size, std::size_t alignment, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  const Shape shape{round_up(size, kMinAlignment), std::max(alignment, kMinAlignment)};
  Block* block = nullptr;
  while ((block = supply_.obtain_unpooled(shape)) == nullptr) {
    if (!ask_program_for_memory(size)) return nullptr;
  }
  block->stamp = {&queue, 0};
  const std::lock_guard cache_lock(cache);
  const std::lock_guard central_lock(central_);
  hand_out(*block, size, cache);
  cache.report(central_);
  return block;
}

void Pool::deallocate_unpooled(Block& block, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  StampSet stamps = close_users(block, queue);
  if (block.has_other_users) uses_.forget(block);
  {
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.count_free(block);
    cache.report(central_);
    supply_.unpooled().retire(block, std::move(stamps));
  }
  if (queue.is_host() || !supply_.unpooled().blocks_to_release()) supply_.release_unpooled();
}

}  // namespace streampool::engine
