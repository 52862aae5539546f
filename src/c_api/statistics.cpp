#include <vector>

#include "src/base/errors.hpp"
#include "src/c_api/handles.hpp"

STREAMPOOL_HANDLE(snapshot, Snapshot, "the snapshot");

namespace {

template <typename Stats>
Stats with_counts(Stats stats, const streampool::Counts& counts) {
  stats.requested_bytes = counts.requested_bytes;
  stats.allocated_bytes = counts.allocated_bytes;
  stats.pending_bytes = counts.pending_bytes;
  stats.cached_bytes = counts.cached_bytes;
  stats.reserved_bytes = counts.reserved_bytes;
  stats.allocations = counts.allocations;
  stats.hits = counts.hits;
  stats.waits = counts.waits;
  stats.stitches = counts.stitches;
  stats.driver_calls = counts.driver_calls;
  return stats;
}

streampool_pool_stats_t to_struct(const streampool::PoolStats& stats) {
  return with_counts<streampool_pool_stats_t>({.peak_allocated_bytes = stats.peak_allocated_bytes,
                                               .peak_reserved_bytes = stats.peak_reserved_bytes},
                                              stats);
}

template <typename Item>
const Item& at(const std::vector<Item>& items, size_t index, const char* what) {
  if (index >= items.size()) {
    streampool::detail::reject_argument("there is no {} {} among {}", what, index, items.size());
  }
  return items[index];
}

}  // namespace

streampool_status_t streampool_pool_stats(streampool_pool_t* pool, streampool_pool_stats_t* stats) {
  return filling(stats, [&] { return to_struct(use(pool).stats()); });
}

STREAMPOOL_ACTION(pool, reset_peaks)

streampool_status_t streampool_pool_snapshot(streampool_pool_t* pool,
                                             streampool_snapshot_detail_t detail,
                                             streampool_snapshot_t** snapshot) {
  return creating(snapshot, [&] { return use(pool).snapshot(to_cpp(detail)); });
}

STREAMPOOL_RELEASE(snapshot)

streampool_status_t streampool_snapshot_info(streampool_snapshot_t* snapshot,
                                             streampool_snapshot_info_t* info) {
  return filling(info, [&] {
    const streampool::Snapshot& taken = use(snapshot);
    return streampool_snapshot_info_t{.pool = taken.pool,
                                      .bucket_count = taken.buckets.size(),
                                      .queue_count = taken.queues.size(),
                                      .block_count = taken.blocks.size(),
                                      .backend = to_c(taken.backend),
                                      .device = taken.device,
                                      .kind = to_c(taken.kind)};
  });
}

streampool_status_t streampool_snapshot_stats(streampool_snapshot_t* snapshot,
                                              streampool_pool_stats_t* stats) {
  return filling(stats, [&] { return to_struct(use(snapshot).stats); });
}

streampool_status_t streampool_snapshot_bucket(streampool_snapshot_t* snapshot, size_t index,
                                               streampool_bucket_stats_t* stats) {
  return filling(stats, [&] {
    const streampool::BucketStats& bucket = at(use(snapshot).buckets, index, "bucket");
    return with_counts<streampool_bucket_stats_t>({.size = bucket.size}, bucket);
  });
}

streampool_status_t streampool_snapshot_queue(streampool_snapshot_t* snapshot, size_t index,
                                              streampool_queue_stats_t* stats) {
  return filling(stats, [&] {
    const streampool::QueueStats& queue = at(use(snapshot).queues, index, "queue");
    return with_counts<streampool_queue_stats_t>(
        {.id = queue.id,
         .peak_allocated_bytes = queue.peak_allocated_bytes,
         .native = queue.native.value_or(nullptr),
         .has_native = queue.native.has_value()},
        queue);
  });
}

streampool_status_t streampool_snapshot_block(streampool_snapshot_t* snapshot, size_t index,
                                              streampool_block_info_t* info) {
  return filling(info, [&] {
    const streampool::BlockInfo& block = at(use(snapshot).blocks, index, "block");
    return streampool_block_info_t{.address = block.address,
                                   .size = block.size,
                                   .requested_size = block.requested_size,
                                   .tag = block.tag.c_str(),
                                   .piece_count = block.pieces.size(),
                                   .queue = block.queue.value_or(0),
                                   .has_queue = block.queue.has_value(),
                                   .state = to_c(block.state)};
  });
}

streampool_status_t streampool_snapshot_piece(streampool_snapshot_t* snapshot, size_t block_index,
                                              size_t piece_index, void** address, size_t* size) {
  return returning(address, [&] {
    size_t& bytes = result(size);
    const streampool::BlockInfo& block = at(use(snapshot).blocks, block_index, "block");
    const streampool::BlockInfo::Piece& piece = at(block.pieces, piece_index, "piece");
    bytes = piece.size;
    return piece.address;
  });
}

streampool_status_t streampool_snapshot_to_json(streampool_snapshot_t* snapshot, char** text) {
  return returning(text, [&] { return new_text(to_json(use(snapshot))); });
}

streampool_status_t streampool_snapshots_to_prometheus(streampool_snapshot_t* const* snapshots,
                                                       size_t count, char** text) {
  return returning(text, [&] { return new_text(to_prometheus(use_all(snapshots, count))); });
}

streampool_status_t streampool_snapshot_to_leak_list(streampool_snapshot_t* snapshot, char** text) {
  return returning(text, [&] { return new_text(to_leak_list(use(snapshot))); });
}
