/* Allocation while a CUDA graph is captured. The program begins and ends the capture itself.
 *
 * A block that a capturing queue allocates comes from the graph's own memory, and is freed like any
 * other. Nothing else gets that memory until the graph and all that was made from it have gone. */
#pragma once

#include "streampool/device.h"
#include "streampool/pool.h"
#include "streampool/queue.h"
#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Memory that several graphs use in turn. What one capture has freed serves the next, so the caller
 * orders each launch after all earlier work on this memory. It goes back to the pool after the last
 * handle and the last graph. Every call is thread-safe. */
typedef struct streampool_graph_memory_t streampool_graph_memory_t;

/* Announces a capture: create it before the capture begins, and release it after the capture ends.
 * A capture that involves a queue's stream, or a promised one, needs it. Meanwhile each call checks
 * its queue. */
typedef struct streampool_capture_t streampool_capture_t;

/* In an array of these, the first one's `struct_size` stands for all. */
typedef struct streampool_graph_memory_block_t {
  size_t struct_size;
  void* address;
  size_t size;
} streampool_graph_memory_block_t;

STREAMPOOL_API streampool_status_t
streampool_graph_memory_create(streampool_pool_t* pool, streampool_graph_memory_t** memory);
STREAMPOOL_API streampool_status_t
streampool_graph_memory_retain(streampool_graph_memory_t* memory);
STREAMPOOL_API streampool_status_t
streampool_graph_memory_release(streampool_graph_memory_t* memory);
STREAMPOOL_API streampool_status_t streampool_graph_memory_equal(streampool_graph_memory_t* memory,
                                                                 streampool_graph_memory_t* other,
                                                                 bool* are_equal);

STREAMPOOL_API streampool_status_t streampool_graph_memory_pool(streampool_graph_memory_t* memory,
                                                                streampool_pool_t** pool);
/* The blocks that it holds of the pool, which counts them as allocated. `count` gets their number,
 * and `parts` the first `capacity` of them, by address. It may be null if that is 0. */
STREAMPOOL_API streampool_status_t streampool_graph_memory_parts(
    streampool_graph_memory_t* memory, streampool_graph_memory_block_t* parts, size_t capacity,
    size_t* count);
/* Their sum. */
STREAMPOOL_API streampool_status_t
streampool_graph_memory_reserved_bytes(streampool_graph_memory_t* memory, size_t* bytes);

/* As streampool_pool_allocate, on any queue, capturing or not. The pool frees the block. */
STREAMPOOL_API streampool_status_t
streampool_graph_memory_allocate(streampool_graph_memory_t* memory, size_t size,
                                 streampool_queue_t* queue, size_t alignment, void** block);

/* Listed as the parts are. */
STREAMPOOL_API streampool_status_t streampool_graph_memory_live_blocks(
    streampool_graph_memory_t* memory, streampool_graph_memory_block_t* blocks, size_t capacity,
    size_t* count);
/* Makes `blocks`, from an earlier streampool_graph_memory_live_blocks, the only live ones: the
 * state that launching the graphs up to then brings about. It may be null if `count` is 0. Not
 * while a streampool_capture_t names this memory. */
STREAMPOOL_API streampool_status_t streampool_graph_memory_restore(
    streampool_graph_memory_t* memory, const streampool_graph_memory_block_t* blocks, size_t count);

/* For any captures on the device's family. Each graph has memory of its own. */
STREAMPOOL_API streampool_status_t streampool_capture_create(streampool_device_t* device,
                                                             streampool_capture_t** capture);
/* The capture that `origin` takes part in also gets its blocks of that memory's pool from
 * `memory`. */
STREAMPOOL_API streampool_status_t streampool_capture_create_with_memory(
    streampool_queue_t* origin, streampool_graph_memory_t* memory, streampool_capture_t** capture);
STREAMPOOL_API streampool_status_t streampool_capture_release(streampool_capture_t* capture);

#ifdef __cplusplus
}
#endif
