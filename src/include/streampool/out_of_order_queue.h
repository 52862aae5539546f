/* A queue whose commands are ordered only by the `after_count` events that they are given. With
 * none, `after` may be null. Up to 32 chains of commands run side by side. */
#pragma once

#include "streampool/device.h"
#include "streampool/pool.h"
#include "streampool/queue.h"
#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct streampool_out_of_order_queue_t streampool_out_of_order_queue_t;

/* `queue` is lent for the call alone. Any result but success ends that call with that status. */
typedef streampool_status_t (*streampool_enqueue_t)(streampool_queue_t* queue, void* context);

STREAMPOOL_API streampool_status_t streampool_out_of_order_queue_create(
    streampool_device_t* device, streampool_out_of_order_queue_t** queue);
STREAMPOOL_API streampool_status_t
streampool_out_of_order_queue_retain(streampool_out_of_order_queue_t* queue);
STREAMPOOL_API streampool_status_t
streampool_out_of_order_queue_release(streampool_out_of_order_queue_t* queue);
STREAMPOOL_API streampool_status_t
streampool_out_of_order_queue_equal(streampool_out_of_order_queue_t* queue,
                                    streampool_out_of_order_queue_t* other, bool* are_equal);

STREAMPOOL_API streampool_status_t streampool_out_of_order_queue_device(
    streampool_out_of_order_queue_t* queue, streampool_device_t** device);

/* Gives the address at once. Work on the block must follow `ready`. */
STREAMPOOL_API streampool_status_t streampool_out_of_order_queue_allocate(
    streampool_out_of_order_queue_t* queue, streampool_pool_t* pool, size_t size,
    streampool_event_t* const* after, size_t after_count, size_t alignment, void** block,
    streampool_event_t** ready);
/* A block of any pool is dead once `after` has finished, which is to cover all work on it. */
STREAMPOOL_API streampool_status_t streampool_out_of_order_queue_deallocate(
    streampool_out_of_order_queue_t* queue, void* block, streampool_event_t* const* after,
    size_t after_count, streampool_event_t** done);
/* Calls `commands` at once with an in-order queue, for copies, fills or kernels that follow
 * `after`. `done` marks the end of that work. */
STREAMPOOL_API streampool_status_t streampool_out_of_order_queue_enqueue(
    streampool_out_of_order_queue_t* queue, streampool_event_t* const* after, size_t after_count,
    streampool_enqueue_t commands, void* context, streampool_event_t** done);
/* Blocks until all commands so far are done. */
STREAMPOOL_API streampool_status_t
streampool_out_of_order_queue_synchronize(streampool_out_of_order_queue_t* queue);

#ifdef __cplusplus
}
#endif
