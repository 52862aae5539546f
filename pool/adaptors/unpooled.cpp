#include "pool/adaptors/unpooled.hpp"

#include <algorithm>
#include <utility>

#include "pool/base/address_map.hpp"
#include "pool/order/interruption.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {

Allocation UnpooledAdaptor::allocate(Layout layout, std::size_t requested, Timeline& queue) {
  if (!is_unpooled(requested)) return below().allocate(layout, requested, queue);
  layout = {round_up(layout.size, kMinAlignment), std::max(layout.alignment, kMinAlignment)};
  // All that can fail comes before the segment.
  QueueCache& cache = core().cache_of(queue);
  auto entry = std::map<Address, Entry>{{0, {}}}.extract(0);
  Misses cost{.count = 1};
  const std::optional<Extent> segment = obtain(layout, cost);
  if (!segment) {
    cache.count_failure(layout.size, cost);
    return {};
  }

  entry.key() = round_up(segment->address, layout.alignment);
  entry.mapped().segment.front().segment = *segment;
  const LockGuard lock(mutex_);
  auto& [address, added] = *blocks_.insert(std::move(entry)).position;
  added.block = {.address = address, .size = layout.size, .fence = {&queue, 0}};
  added.block.owner = &core().owner();
  return {cache.hand_out(added.block, requested, cost), &added.block};
}

// Trims this pool, and then its siblings, until the segment fits or nothing is worth waiting for.
std::optional<Extent> UnpooledAdaptor::obtain(Layout layout, Misses& cost) {
  const Quota& quota = core().quota();
  PageMapper& mapper = core().mapper();
  if (layout.size > quota.capacity()) return std::nullopt;
  PollDeadline deadline(core().device().backend().queues(), core().settings().max_wait);
  const bool releases_first = mapper.retired().bytes() != 0 && !core().would_block_to_trim();
  for (int round = 1;; ++round) {
    if (const auto segment = mapper.allocate_unpooled(layout, releases_first, cost)) return segment;
    Trimmed trimmed = trim_pool_(quota.with_excess(layout.size));
    if (trimmed.released_bytes < layout.size)
      trimmed += quota.trim_siblings(layout.size, trim_pool_);
    if (trimmed.released_bytes != 0) continue;
    const bool is_worth_waiting =
        trimmed.pending_bytes != 0 &&
        less_or_zero(layout.size, trimmed.pending_bytes) <= quota.headroom_at_refusal();
    if (!(is_worth_waiting && deadline.pause()) && round >= policy::kMinRoundsBeforeFailing)
      return std::nullopt;
    throw_if_interrupted();
  }
}

void UnpooledAdaptor::deallocate(Allocation allocation, Timeline& queue) {
  Block& block = *allocation.block;
  if (!is_unpooled(block.requested)) return below().deallocate(allocation, queue);
  QueueCache& cache = core().cache_of(queue);
  FenceSet work = core().metadata().fence_all_work(block, queue);
  LockGuard lock(mutex_);
  core().count_free(block, cache);
  retire(block, std::move(work));
  lock.unlock();
  logging_failure("giving back an unpooled block", [&] {
    // Only for a synchronous free is it worth asking the queues.
    if (queue.is_host() ? !core().would_block_to_trim() : !core().blocks_to_trim())
      core().mapper().release_retired();
  });
}

void UnpooledAdaptor::release(Block& block, FenceSet work) {
  if (!is_unpooled(block.requested)) return below().release(block, std::move(work));
  const LockGuard lock(mutex_);
  retire(block, std::move(work));
}

void UnpooledAdaptor::retire(const Block& block, FenceSet work) noexcept {
  const auto entry = blocks_.extract(block.address);
  entry.mapped().segment.front().fences = std::move(work);
  core().mapper().retired().add(entry.mapped().segment);
}

Block* UnpooledAdaptor::find(Address address) {
  if (Block* const pooled = below().find(address)) return pooled;
  const LockGuard lock(mutex_);
  const auto found = blocks_.find(address);
  return found != blocks_.end() ? &found->second.block : nullptr;
}

std::optional<Extent> UnpooledAdaptor::find_containing(Address address) {
  LockGuard lock(mutex_);
  const auto found = engine::find_containing(blocks_, address,
                                             [](const Entry& entry) { return entry.block.size; });
  if (found != blocks_.end()) return Extent{found->first, found->second.block.requested};
  lock.unlock();
  return below().find_containing(address);
}

void UnpooledAdaptor::inspect(HeapSnapshot& snapshot) {
  const LockGuard lock(mutex_);
  if (snapshot.has_items) {
    for (const auto& [address, entry] : blocks_) {
      // The padding that aligns a block is no part of it.
      const Extent segment = entry.segment.front().segment;
      const Address end = entry.block.extent().end();
      snapshot.add_free({segment.address, address - segment.address});
      snapshot.add_free({end, segment.end() - end});
      snapshot.unpooled_blocks.push_back(&entry.block);
    }
  }
  below().inspect(snapshot);
}

}  // namespace streampool::engine
