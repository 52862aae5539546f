/* Addresses and physical memory, taken apart, and a buffer that grows in place. */
#pragma once

#include "streampool/device.h"
#include "streampool/queue.h"
#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Reserved addresses. Any number of threads may use one. */
typedef struct streampool_address_range_t streampool_address_range_t;
/* Memory without an address. Any number of threads may use one. */
typedef struct streampool_physical_memory_t streampool_physical_memory_t;
/* Keeps its range and its memory alive. For one thread at a time. */
typedef struct streampool_mapping_t streampool_mapping_t;
/* It never copies or changes address, so it may grow while queues use it. For one thread at a time.
 */
typedef struct streampool_growable_buffer_t streampool_growable_buffer_t;

typedef enum streampool_access_mode_t STREAMPOOL_INT_ENUM {
  STREAMPOOL_ACCESS_MODE_NONE = 0,
  STREAMPOOL_ACCESS_MODE_READ = 1,
  STREAMPOOL_ACCESS_MODE_READ_WRITE = 2
} streampool_access_mode_t;

typedef struct streampool_virtual_memory_info_t {
  size_t struct_size;
  /* A power of two. Every size, position, offset and hint is a multiple of it. */
  size_t minimum_granularity;
  size_t recommended_granularity; /* A multiple of the minimum, which may be faster. */
  bool supported;                 /* If not, the other fields are zero. */
  bool maps_parts; /* Whether a mapping may take less than a whole physical memory. */
} streampool_virtual_memory_info_t;

STREAMPOOL_API streampool_status_t
streampool_virtual_memory_info(streampool_device_t* device, streampool_virtual_memory_info_t* info);

/* The range starts at `hint`, which may be null, if the driver agrees. */
STREAMPOOL_API streampool_status_t streampool_address_range_create(
    streampool_device_t* device, size_t size, void* hint, streampool_address_range_t** range);
STREAMPOOL_API streampool_status_t
streampool_address_range_retain(streampool_address_range_t* range);
STREAMPOOL_API streampool_status_t
streampool_address_range_release(streampool_address_range_t* range);
STREAMPOOL_API streampool_status_t streampool_address_range_equal(streampool_address_range_t* range,
                                                                  streampool_address_range_t* other,
                                                                  bool* are_equal);
STREAMPOOL_API streampool_status_t
streampool_address_range_device(streampool_address_range_t* range, streampool_device_t** device);
STREAMPOOL_API streampool_status_t streampool_address_range_data(streampool_address_range_t* range,
                                                                 void** data);
STREAMPOOL_API streampool_status_t streampool_address_range_size(streampool_address_range_t* range,
                                                                 size_t* size);

/* Straight from the driver, and not cleared. The device's pools give back idle memory before this
 * fails for a lack of it. */
STREAMPOOL_API streampool_status_t streampool_physical_memory_create(
    streampool_device_t* device, size_t size, streampool_physical_memory_t** memory);
STREAMPOOL_API streampool_status_t
streampool_physical_memory_retain(streampool_physical_memory_t* memory);
STREAMPOOL_API streampool_status_t
streampool_physical_memory_release(streampool_physical_memory_t* memory);
STREAMPOOL_API streampool_status_t streampool_physical_memory_equal(
    streampool_physical_memory_t* memory, streampool_physical_memory_t* other, bool* are_equal);
STREAMPOOL_API streampool_status_t streampool_physical_memory_device(
    streampool_physical_memory_t* memory, streampool_device_t** device);
STREAMPOOL_API streampool_status_t
streampool_physical_memory_size(streampool_physical_memory_t* memory, size_t* size);

/* Maps `size` bytes from `offset` in `memory`, `position` bytes into `range`. The memory's own
 * device gets `mode`, and other devices get none. */
STREAMPOOL_API streampool_status_t streampool_mapping_create(
    streampool_address_range_t* range, size_t position, streampool_physical_memory_t* memory,
    size_t offset, size_t size, streampool_access_mode_t mode, streampool_mapping_t** mapping);
/* Leaves the mapping empty. It waits only for the queues given to streampool_mapping_record_use:
 * other work that is still pending then faults. */
STREAMPOOL_API streampool_status_t streampool_mapping_unmap(streampool_mapping_t* mapping);
/* Unmaps. A failure is logged, and the memory stays mapped for good. */
STREAMPOOL_API streampool_status_t streampool_mapping_release(streampool_mapping_t* mapping);
STREAMPOOL_API streampool_status_t streampool_mapping_data(streampool_mapping_t* mapping,
                                                           void** data);
STREAMPOOL_API streampool_status_t streampool_mapping_size(streampool_mapping_t* mapping,
                                                           size_t* size);
/* For any device of the same backend. */
STREAMPOOL_API streampool_status_t streampool_mapping_access(streampool_mapping_t* mapping,
                                                             streampool_device_t* device,
                                                             streampool_access_mode_t* mode);
STREAMPOOL_API streampool_status_t streampool_mapping_set_access(streampool_mapping_t* mapping,
                                                                 streampool_access_mode_t mode,
                                                                 streampool_device_t* device);
/* From now on, unmapping and taking access away first block until the work that `queue` holds by
 * then is done. */
STREAMPOOL_API streampool_status_t streampool_mapping_record_use(streampool_mapping_t* mapping,
                                                                 streampool_queue_t* queue);

/* Reserves addresses for `max_size` bytes on the queue's device, and starts at size 0. */
STREAMPOOL_API streampool_status_t streampool_growable_buffer_create(
    size_t max_size, streampool_queue_t* queue, streampool_growable_buffer_t** buffer);
/* Blocks until the buffer's queues have done their work. A failure is logged, and the memory stays
 * mapped for good. */
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_release(streampool_growable_buffer_t* buffer);
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_data(streampool_growable_buffer_t* buffer, void** data);
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_size(streampool_growable_buffer_t* buffer, size_t* size);
/* The bytes that have memory behind them. */
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_capacity(streampool_growable_buffer_t* buffer, size_t* capacity);
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_max_size(streampool_growable_buffer_t* buffer, size_t* max_size);
/* Never waits for a queue. New bytes are usable at once, and not cleared; a smaller size keeps the
 * capacity. */
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_resize(streampool_growable_buffer_t* buffer, size_t size);
/* Gives back the memory beyond the size, all but less than 32 MiB. If there is any to give, it
 * first blocks until the buffer's queues have done the work that they hold. */
STREAMPOOL_API streampool_status_t
streampool_growable_buffer_shrink_to_fit(streampool_growable_buffer_t* buffer);
/* Adds `queue` to the buffer's queues. */
STREAMPOOL_API streampool_status_t streampool_growable_buffer_record_use(
    streampool_growable_buffer_t* buffer, streampool_queue_t* queue);

#ifdef __cplusplus
}
#endif
