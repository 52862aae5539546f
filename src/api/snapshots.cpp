#include "src/api/snapshots.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace streampool::detail {
namespace {

using engine::HeapSnapshot;

PoolStats to_public(const engine::Stats& found) {
  PoolStats stats;
  stats.requested_bytes = found.requested_bytes;
  stats.allocated_bytes = found.allocated_bytes;
  stats.pending_bytes = found.pending_bytes;
  stats.cached_bytes = engine::less_or_zero(found.reserved_bytes + found.overflow_bytes,
                                            found.allocated_bytes + found.pending_bytes);
  stats.reserved_bytes = found.reserved_bytes;
  stats.allocations = found.hits + found.misses;
  stats.hits = found.hits;
  stats.waits = found.waits;
  stats.stitches = found.stitches;
  stats.driver_calls = found.driver_calls;
  stats.peak_allocated_bytes = found.peak_allocated_bytes;
  stats.peak_reserved_bytes = found.peak_reserved_bytes;
  return stats;
}

BlockState to_public(HeapSnapshot::State state) {
  if (state == HeapSnapshot::State::kLive) return BlockState::live;
  return state == HeapSnapshot::State::kPending ? BlockState::pending : BlockState::cached;
}

BlockInfo to_public(HeapSnapshot::Item item) {
  BlockInfo block{.address = reinterpret_cast<void*>(item.extent.address),
                  .size = item.extent.size,
                  .requested_size = item.requested,
                  .state = to_public(item.state),
                  .tag = std::move(item.tag)};
  if (item.queue != nullptr) block.queue = item.queue->slot();
  for (const engine::Extent piece : item.pieces) {
    block.pieces.push_back({reinterpret_cast<void*>(piece.address), piece.size});
  }
  return block;
}

void add(const HeapSnapshot::Item& item, Counts& counts) {
  (item.state == HeapSnapshot::State::kLive      ? counts.allocated_bytes
   : item.state == HeapSnapshot::State::kPending ? counts.pending_bytes
                                                 : counts.cached_bytes) += item.extent.size;
  counts.requested_bytes += item.requested;
  counts.reserved_bytes += item.extent.size;
}

void add(std::uint64_t hits, const engine::Misses& misses, Counts& counts) {
  counts.allocations += hits + misses.count;
  counts.hits += hits;
  counts.waits += misses.waits;
  counts.stitches += misses.stitches;
  counts.driver_calls += misses.driver_calls;
}

void tabulate(const HeapSnapshot& all, Snapshot& snapshot) {
  std::vector<BucketStats>& buckets = snapshot.buckets;
  buckets.resize(engine::kSizeClassCount);
  std::map<engine::Timeline*, QueueStats> queues;
  for (const HeapSnapshot::Item& item : all.items) {
    add(item, buckets.at(engine::size_class(item.extent.size)));
    if (item.queue != nullptr) add(item, queues[item.queue]);
  }
  for (const HeapSnapshot::Queue& queue : all.queues) {
    QueueStats& stats = queues[queue.timeline];
    stats.peak_allocated_bytes = queue.peak_allocated_bytes;
    for (std::size_t index = 0; index < buckets.size(); ++index) {
      add(queue.hits.at(index), queue.misses.at(index), buckets[index]);
      add(queue.hits.at(index), queue.misses.at(index), stats);
    }
  }

  for (std::size_t index = 0; index < buckets.size(); ++index) {
    buckets[index].size = engine::size_of_class(index);
  }
  std::erase_if(buckets, [](const Counts& counts) { return counts == Counts{}; });
  for (auto& [timeline, stats] : queues) {
    stats.id = timeline->slot();
    if (const auto handle = timeline->last_queue()) stats.native = reinterpret_cast<void*>(*handle);
    snapshot.queues.push_back(stats);
  }
  std::ranges::sort(snapshot.queues, {}, &QueueStats::id);
}

}  // namespace

PoolStats stats_of(ManagedPool& pool) { return to_public(pool.stats()); }

Snapshot snapshot_of(ManagedPool& pool, SnapshotDetail detail) {
  HeapSnapshot all = pool.snapshot();
  Snapshot snapshot{.pool = pool.number(),
                    .backend = pool.home().kind(),
                    .device = pool.home().backend().ordinal(),
                    .kind = pool.kind(),
                    .stats = to_public(all.stats)};
  tabulate(all, snapshot);
  if (detail == SnapshotDetail::blocks) {
    snapshot.blocks.reserve(all.items.size());
    for (HeapSnapshot::Item& item : all.items)
      snapshot.blocks.push_back(to_public(std::move(item)));
    std::ranges::sort(snapshot.blocks, {}, &BlockInfo::address);
  }
  return snapshot;
}

}  // namespace streampool::detail
