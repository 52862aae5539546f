/* Where a pool's memory went. */
#pragma once

#include "streampool/device.h"
#include "streampool/pool.h"
#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A pool at one moment. */
typedef struct streampool_snapshot_t streampool_snapshot_t;

/* With COUNTS, a snapshot lists no blocks. */
typedef enum streampool_snapshot_detail_t STREAMPOOL_INT_ENUM {
  STREAMPOOL_SNAPSHOT_DETAIL_COUNTS = 0,
  STREAMPOOL_SNAPSHOT_DETAIL_BLOCKS = 1
} streampool_snapshot_detail_t;

typedef enum streampool_block_state_t STREAMPOOL_INT_ENUM {
  STREAMPOOL_BLOCK_STATE_LIVE = 0,
  STREAMPOOL_BLOCK_STATE_PENDING = 1,
  STREAMPOOL_BLOCK_STATE_CACHED = 2
} streampool_block_state_t;

typedef struct streampool_pool_stats_t {
  size_t struct_size;
  size_t requested_bytes; /* In live blocks, as asked for. */
  size_t allocated_bytes; /* In live blocks, after rounding. */
  size_t pending_bytes;   /* Free, behind work that the pool has not seen finish. */
  size_t cached_bytes;    /* Free for any queue. */
  size_t reserved_bytes;  /* Taken from the driver: allocated, pending and cached. */
  uint64_t allocations;
  uint64_t hits;         /* Allocations from the queue's own cache. */
  uint64_t waits;        /* Times that one queue was made to wait for another. */
  uint64_t stitches;     /* Times that scattered pages were mapped side by side. */
  uint64_t driver_calls; /* Calls that took, mapped or returned memory. */
  /* Exact with one queue. With more it may be off by what their caches hold. */
  size_t peak_allocated_bytes;
  size_t peak_reserved_bytes;
} streampool_pool_stats_t;

/* The host pages of the knob `overflow`. The pool's statistics count their blocks and holes, but
 * its reserved bytes are the device's alone. */
typedef struct streampool_overflow_stats_t {
  size_t struct_size;
  size_t allocated_bytes; /* In live blocks that have yet to be brought home. */
  size_t reserved_bytes;
  size_t peak_reserved_bytes;
  uint64_t allocations; /* Those for which the device had no room. */
} streampool_overflow_stats_t;

/* Blocks, and holes between them, that are larger than the bucket before and no larger than `size`.
 */
typedef struct streampool_bucket_stats_t {
  size_t struct_size;
  size_t requested_bytes;
  size_t allocated_bytes;
  size_t pending_bytes;
  size_t cached_bytes;
  size_t reserved_bytes;
  uint64_t allocations;
  uint64_t hits;
  uint64_t waits;
  uint64_t stitches;
  uint64_t driver_calls;
  size_t size;
} streampool_bucket_stats_t;

/* The blocks that a queue has allocated, the memory that awaits it, and its own cache. */
typedef struct streampool_queue_stats_t {
  size_t struct_size;
  size_t requested_bytes;
  size_t allocated_bytes;
  size_t pending_bytes;
  size_t cached_bytes;
  size_t reserved_bytes;
  uint64_t allocations;
  uint64_t hits;
  uint64_t waits;
  uint64_t stitches;
  uint64_t driver_calls;
  size_t id; /* A queue that has gone may pass its id, and its counts, to a new one. */
  size_t peak_allocated_bytes; /* The most by which its allocations have exceeded its frees. */
  void* native;
  bool has_native; /* False for synchronous calls, and for memory that awaits the whole device. */
} streampool_queue_stats_t;

typedef struct streampool_block_info_t {
  size_t struct_size;
  void* address;
  size_t size;
  size_t requested_size; /* 0 unless it is live. */
  const char* tag;       /* "" if it has none. It lasts as long as the snapshot. */
  size_t piece_count;    /* 0 unless it is stitched. */
  size_t queue;          /* The id of the queue that counts it. */
  bool has_queue;
  streampool_block_state_t state;
} streampool_block_info_t;

typedef struct streampool_snapshot_info_t {
  size_t struct_size;
  uint64_t pool; /* No other pool of the process has this number. */
  size_t bucket_count;
  size_t queue_count;
  size_t block_count;
  streampool_backend_t backend;
  int device;
  streampool_memory_kind_t kind;
} streampool_snapshot_info_t;

/* Exact while no other thread uses the pool. It takes time linear in the free blocks. */
STREAMPOOL_API streampool_status_t streampool_pool_stats(streampool_pool_t* pool,
                                                         streampool_pool_stats_t* stats);
STREAMPOOL_API streampool_status_t
streampool_pool_overflow_stats(streampool_pool_t* pool, streampool_overflow_stats_t* stats);
/* The peaks start again from the current values. */
STREAMPOOL_API streampool_status_t streampool_pool_reset_peaks(streampool_pool_t* pool);

/* Holds up the pool's other calls, for a time linear in all its blocks. */
STREAMPOOL_API streampool_status_t streampool_pool_snapshot(streampool_pool_t* pool,
                                                            streampool_snapshot_detail_t detail,
                                                            streampool_snapshot_t** snapshot);
STREAMPOOL_API streampool_status_t streampool_snapshot_release(streampool_snapshot_t* snapshot);

STREAMPOOL_API streampool_status_t streampool_snapshot_info(streampool_snapshot_t* snapshot,
                                                            streampool_snapshot_info_t* info);
STREAMPOOL_API streampool_status_t streampool_snapshot_stats(streampool_snapshot_t* snapshot,
                                                             streampool_pool_stats_t* stats);
/* Buckets go by size, queues by id, and blocks by address. */
STREAMPOOL_API streampool_status_t streampool_snapshot_bucket(streampool_snapshot_t* snapshot,
                                                              size_t index,
                                                              streampool_bucket_stats_t* stats);
STREAMPOOL_API streampool_status_t streampool_snapshot_queue(streampool_snapshot_t* snapshot,
                                                             size_t index,
                                                             streampool_queue_stats_t* stats);
STREAMPOOL_API streampool_status_t streampool_snapshot_block(streampool_snapshot_t* snapshot,
                                                             size_t index,
                                                             streampool_block_info_t* info);
/* Where a stitched block's memory lies among the other blocks. */
STREAMPOOL_API streampool_status_t streampool_snapshot_piece(streampool_snapshot_t* snapshot,
                                                             size_t block_index, size_t piece_index,
                                                             void** address, size_t* size);

/* One line. Addresses are hexadecimal text. */
STREAMPOOL_API streampool_status_t streampool_snapshot_to_json(streampool_snapshot_t* snapshot,
                                                               char** text);
/* Prometheus' text format, without the blocks. `snapshots` may be null if `count` is 0. */
STREAMPOOL_API streampool_status_t streampool_snapshots_to_prometheus(
    streampool_snapshot_t* const* snapshots, size_t count, char** text);
/* A line for each live block, largest first, under a line that sums them. "" if there is none. */
STREAMPOOL_API streampool_status_t streampool_snapshot_to_leak_list(streampool_snapshot_t* snapshot,
                                                                    char** text);

#ifdef __cplusplus
}
#endif
