/* Caching pools, their budgets and their blocks. Every call is thread-safe. */
#pragma once

#include "streampool/device.h"
#include "streampool/queue.h"
#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define STREAMPOOL_DEFAULT_ALIGNMENT ((size_t)256)
#define STREAMPOOL_NO_LIMIT SIZE_MAX

/* Of one kind of memory. Its last release does not block, and it lives on for its blocks. */
typedef struct streampool_pool_t streampool_pool_t;
/* One cap on the reserved bytes of several pools, of any devices. A pool that meets it takes the
 * others' idle memory before it fails. */
typedef struct streampool_budget_t streampool_budget_t;

/* It may free blocks, and returns true for another try. */
typedef bool (*streampool_out_of_memory_handler_t)(size_t size, void* context);

/* What a pause does with the contents of the live blocks. */
typedef enum streampool_pause_mode_t STREAMPOOL_INT_ENUM {
  STREAMPOOL_PAUSE_MODE_KEEP = 0, /* They are saved in host memory. */
  STREAMPOOL_PAUSE_MODE_DROP = 1  /* They come back as zeros. */
} streampool_pause_mode_t;

/* Any status but success becomes that of the pause or the resume. */
typedef streampool_status_t (*streampool_pause_callback_t)(void* context);

typedef struct streampool_pointer_info_t {
  size_t struct_size;
  /* Of the block, the mapping or the growable buffer. Null if the pointer is in none. */
  void* base;
  size_t size; /* As asked for. */
  streampool_memory_kind_t kind;
} streampool_pointer_info_t;

STREAMPOOL_API streampool_status_t streampool_budget_create(size_t limit,
                                                            streampool_budget_t** budget);
STREAMPOOL_API streampool_status_t streampool_budget_retain(streampool_budget_t* budget);
STREAMPOOL_API streampool_status_t streampool_budget_release(streampool_budget_t* budget);
STREAMPOOL_API streampool_status_t streampool_budget_equal(streampool_budget_t* budget,
                                                           streampool_budget_t* other,
                                                           bool* are_equal);

STREAMPOOL_API streampool_status_t streampool_budget_limit(streampool_budget_t* budget,
                                                           size_t* limit);
/* As streampool_pool_set_limit. */
STREAMPOOL_API streampool_status_t streampool_budget_set_limit(streampool_budget_t* budget,
                                                               size_t limit);
/* The sum over its pools. */
STREAMPOOL_API streampool_status_t streampool_budget_reserved_bytes(streampool_budget_t* budget,
                                                                    size_t* reserved_bytes);

/* The pool that the whole process shares. For the two host kinds the family has one. */
STREAMPOOL_API streampool_status_t streampool_device_default_pool(streampool_device_t* device,
                                                                  streampool_memory_kind_t kind,
                                                                  streampool_pool_t** pool);
/* `knobs`, such as "limit=8G,zero_init=true", override those in STREAMPOOL_CONF. It may be null. */
STREAMPOOL_API streampool_status_t streampool_pool_create(streampool_device_t* device,
                                                          streampool_memory_kind_t kind,
                                                          const char* knobs,
                                                          streampool_pool_t** pool);
/* Its reserved bytes also count against `budget`. */
STREAMPOOL_API streampool_status_t streampool_pool_create_with_budget(streampool_device_t* device,
                                                                      streampool_memory_kind_t kind,
                                                                      streampool_budget_t* budget,
                                                                      const char* knobs,
                                                                      streampool_pool_t** pool);
/* Uses the caller's own memory, of 64 KiB or more, and no other. No work may be pending on it, and
 * it must outlive the pool's handles, its blocks and the work on them. It never grows or shrinks:
 * knobs for that are ignored, and setting its limit or its release threshold fails. */
STREAMPOOL_API streampool_status_t streampool_pool_over(streampool_device_t* device,
                                                        streampool_memory_kind_t kind, void* memory,
                                                        size_t size, const char* knobs,
                                                        streampool_pool_t** pool);
/* Every pool of the process, oldest first. `count` gets their number, and `pools` the first
 * `capacity` of them. It may be null if that is 0. */
STREAMPOOL_API streampool_status_t streampool_all_pools(streampool_pool_t** pools, size_t capacity,
                                                        size_t* count);
STREAMPOOL_API streampool_status_t streampool_pool_retain(streampool_pool_t* pool);
STREAMPOOL_API streampool_status_t streampool_pool_release(streampool_pool_t* pool);
STREAMPOOL_API streampool_status_t streampool_pool_equal(streampool_pool_t* pool,
                                                         streampool_pool_t* other, bool* are_equal);

/* A pool of a host kind serves the whole family: this is the device that it was made through. */
STREAMPOOL_API streampool_status_t streampool_pool_device(streampool_pool_t* pool,
                                                          streampool_device_t** device);
STREAMPOOL_API streampool_status_t streampool_pool_kind(streampool_pool_t* pool,
                                                        streampool_memory_kind_t* kind);
/* By its kind, or by the knob `read_only`. It is a promise that nothing enforces. */
STREAMPOOL_API streampool_status_t streampool_pool_is_read_only(streampool_pool_t* pool,
                                                                bool* is_read_only);

/* A block for work enqueued on `queue` from now on; null for size 0. `alignment` is a power of two
 * up to 2 MiB. */
STREAMPOOL_API streampool_status_t streampool_pool_allocate(streampool_pool_t* pool, size_t size,
                                                            streampool_queue_t* queue,
                                                            size_t alignment, void** block);
/* A block on which no earlier work is pending, so that the host and every queue may use it at once.
 * At a limit, or past `max_pending`, it may block for up to `max_wait`. With `zero_init` or `debug`
 * it also waits for its own fill. */
STREAMPOOL_API streampool_status_t streampool_pool_allocate_sync(streampool_pool_t* pool,
                                                                 size_t size, size_t alignment,
                                                                 void** block);
/* The block is dead once the work that `queue` holds now is done. Any queue of the device will do.
 * Here and below, a null block is ignored. */
STREAMPOOL_API streampool_status_t streampool_pool_deallocate(streampool_pool_t* pool, void* block,
                                                              streampool_queue_t* queue);
/* Frees with no queue, and never waits for the device. The memory is reused after the work that the
 * queue that allocated it, and each one given to record_use, holds now. All other work on the block
 * must be done, as must that of a raw or per-thread stream that allocated it. */
STREAMPOOL_API streampool_status_t streampool_pool_deallocate_sync(streampool_pool_t* pool,
                                                                   void* block);
/* `queue` uses the block too: its free also waits for the work that `queue` holds by then. */
STREAMPOOL_API streampool_status_t streampool_pool_record_use(streampool_pool_t* pool, void* block,
                                                              streampool_queue_t* queue);
/* Names a live block in snapshots, traces and out-of-memory messages: up to 256 bytes, with no
 * control character. A null or empty tag takes the last away. */
STREAMPOOL_API streampool_status_t streampool_pool_set_tag(streampool_pool_t* pool, void* block,
                                                           const char* tag);

/* Gives idle memory back to the driver. On CUDA, only mapped memory goes back without a wait for
 * the device. `released_bytes`, which may be null, gets how much. */
STREAMPOOL_API streampool_status_t streampool_pool_trim(streampool_pool_t* pool,
                                                        size_t* released_bytes);
/* The same, but stops once no more than `reserved_bytes` are reserved. */
STREAMPOOL_API streampool_status_t streampool_pool_trim_to(streampool_pool_t* pool,
                                                           size_t reserved_bytes,
                                                           size_t* released_bytes);

/* The cap on reserved bytes, or STREAMPOOL_NO_LIMIT. */
STREAMPOOL_API streampool_status_t streampool_pool_limit(streampool_pool_t* pool, size_t* limit);
/* Memory above it goes back as in a trim if it is idle, and otherwise at the first
 * streampool_queue_synchronize that finds it so. */
STREAMPOOL_API streampool_status_t streampool_pool_set_limit(streampool_pool_t* pool, size_t limit);
/* Idle memory above so many reserved bytes goes back at each streampool_queue_synchronize. */
STREAMPOOL_API streampool_status_t streampool_pool_release_threshold(streampool_pool_t* pool,
                                                                     size_t* threshold);
STREAMPOOL_API streampool_status_t streampool_pool_set_release_threshold(streampool_pool_t* pool,
                                                                         size_t threshold);

/* As the knob. While that is `auto`, `is_set` is false and `bytes` is 0. */
STREAMPOOL_API streampool_status_t streampool_pool_max_pending(streampool_pool_t* pool,
                                                               size_t* bytes, bool* is_set);
/* Without `is_set` it goes back to `auto`. STREAMPOOL_NO_LIMIT is `none`. */
STREAMPOOL_API streampool_status_t streampool_pool_set_max_pending(streampool_pool_t* pool,
                                                                   size_t bytes, bool is_set);

/* `handler` is called by an allocation that is about to fail. Null removes the last, though a call
 * that has begun may outlast that. */
STREAMPOOL_API streampool_status_t streampool_pool_set_out_of_memory_handler(
    streampool_pool_t* pool, streampool_out_of_memory_handler_t handler, void* context);

/* Waits for the work of the device's family, and gives all the pool's memory back to the driver.
 * Every block keeps its address, and may be freed, but nothing may touch one or allocate until a
 * resume. It does nothing if the pool is paused. It fails if the host lacks room, during a capture,
 * with a block that is exported, or if the memory is not mapped. */
STREAMPOOL_API streampool_status_t streampool_pool_pause(streampool_pool_t* pool,
                                                         streampool_pause_mode_t mode);
/* Puts memory and contents back, and blocks until they are there. It does nothing unless the pool
 * is paused. If other pools' idle memory is not enough, it fails and the pool stays paused. */
STREAMPOOL_API streampool_status_t streampool_pool_resume(streampool_pool_t* pool);
STREAMPOOL_API streampool_status_t streampool_pool_is_paused(streampool_pool_t* pool,
                                                             bool* is_paused);
/* What a pause has given back, and a resume needs at most. */
STREAMPOOL_API streampool_status_t streampool_pool_paused_bytes(streampool_pool_t* pool,
                                                                size_t* bytes);
/* The host memory for saved contents, which is kept for the next pause. */
STREAMPOOL_API streampool_status_t streampool_pool_host_copy_bytes(streampool_pool_t* pool,
                                                                   size_t* bytes);
/* Gives that back, unless it holds a paused pool's contents. `released_bytes` may be null. */
STREAMPOOL_API streampool_status_t streampool_pool_release_host_copy(streampool_pool_t* pool,
                                                                     size_t* released_bytes);
/* For what depends on the pages, such as RDMA registrations. The two alternate, so a pause that
 * fails calls both. Either may be null, and may use the pool but not pause or resume it. If
 * `before_pause` fails, there is no pause. A call that has begun may outlast its replacement. */
STREAMPOOL_API streampool_status_t streampool_pool_set_pause_callbacks(
    streampool_pool_t* pool, streampool_pause_callback_t before_pause,
    streampool_pause_callback_t after_resume, void* context);

/* Moves the blocks that the knob `overflow` has put in host memory to the device, as far as that
 * has room. They keep their addresses. It first waits for the device's work, and nothing may touch
 * those blocks until it returns. It fails in a capture or a pause. `moved_bytes` may be null. */
STREAMPOOL_API streampool_status_t streampool_pool_bring_home(streampool_pool_t* pool,
                                                              size_t* moved_bytes);

/* From the default pool of the queue's device. */
STREAMPOOL_API streampool_status_t streampool_allocate(size_t size, streampool_memory_kind_t kind,
                                                       streampool_queue_t* queue, size_t alignment,
                                                       void** block);
/* As a pool's calls, for a block of any pool, even one whose handles have all been released. */
STREAMPOOL_API streampool_status_t streampool_deallocate(void* block, streampool_queue_t* queue);
STREAMPOOL_API streampool_status_t streampool_deallocate_sync(void* block);
STREAMPOOL_API streampool_status_t streampool_record_use(void* block, streampool_queue_t* queue);

/* For any address. `device` and `pool` may be null. There is no device for the two host kinds, and
 * no pool for a mapped range: they then get null. */
STREAMPOOL_API streampool_status_t streampool_pointer_info(const void* pointer,
                                                           streampool_pointer_info_t* info,
                                                           streampool_device_t** device,
                                                           streampool_pool_t** pool);

#ifdef __cplusplus
}
#endif
