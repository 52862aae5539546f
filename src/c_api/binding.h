/* What the Python extension needs beyond the C API. It ships with its own copy of the library, so
 * these are not installed, and may change in any release. */
#pragma once

#include "streampool/pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The warm paths of streampool_pool_allocate and streampool_pool_deallocate, which take no lock and
 * call no driver. Null or false leaves the call to those two. No handle may be null. */
STREAMPOOL_API void* streampool_binding_try_allocate(streampool_pool_t* pool, size_t size,
                                                     streampool_queue_t* queue, size_t alignment);
STREAMPOOL_API bool streampool_binding_try_deallocate(streampool_pool_t* pool, void* block,
                                                      streampool_queue_t* queue);

/* While it is set, this thread's long waits call it now and then with no lock held, and fail once
 * it returns true. Never set it to synchronize a simulated device, which polling does not advance.
 */
typedef bool (*streampool_interrupt_check_t)(void);
STREAMPOOL_API streampool_interrupt_check_t
streampool_binding_exchange_interrupt_check(streampool_interrupt_check_t check);

/* It grows with each new pool, and takes no lock. */
STREAMPOOL_API uint64_t streampool_binding_pools_opened(void);

#ifdef __cplusplus
}
#endif
