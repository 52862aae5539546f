/* Blocks of device memory in other processes of the same user, on the same machine. */
#pragma once

#include "streampool/device.h"
#include "streampool/queue.h"
#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* No export has more bytes, in this release or a later one. */
#define STREAMPOOL_MAX_EXPORT_SIZE 256

/* This process's view of an exported block, which may be one of its own. For one thread at a time.
 */
typedef struct streampool_imported_block_t streampool_imported_block_t;

/* For code that calls cuIpcOpenMemHandle or cudaIpcOpenMemHandle itself. */
typedef struct streampool_legacy_ipc_handle_t {
  size_t struct_size;
  unsigned char bytes[64]; /* A CUipcMemHandle. */
  size_t offset;           /* Of the pointer, from the address that opening gives. */
} streampool_legacy_ipc_handle_t;

/* Writes `*size` bytes to `exported`, which has room for `capacity`. They serve any number of
 * imports of the live block that holds `pointer`, until it is freed or the process ends.
 *
 * Nothing here orders work between processes, or delays a free: free the block only once its
 * importers' work is done. Importers can also read and write the blocks next to it. */
STREAMPOOL_API streampool_status_t streampool_export_block(const void* pointer, void* exported,
                                                           size_t capacity, size_t* size);

/* A null `device` stands for the one that has the memory, whatever its ordinal is here. The status
 * is STREAMPOOL_ERROR_INVALID_POINTER if the block has been freed or its process has ended. */
STREAMPOOL_API streampool_status_t
streampool_imported_block_create(streampool_device_t* device, const void* exported, size_t size,
                                 streampool_imported_block_t** block);
/* It waits only for the queues given to streampool_imported_block_record_use: other work that is
 * still pending then faults. */
STREAMPOOL_API streampool_status_t
streampool_imported_block_release(streampool_imported_block_t* block);
/* The start of the whole block, whichever address in it was exported. */
STREAMPOOL_API streampool_status_t
streampool_imported_block_data(streampool_imported_block_t* block, void** data);
STREAMPOOL_API streampool_status_t
streampool_imported_block_size(streampool_imported_block_t* block, size_t* size);
STREAMPOOL_API streampool_status_t
streampool_imported_block_device(streampool_imported_block_t* block, streampool_device_t** device);
/* From now on, the release first blocks until the work that `queue` holds by then is done. */
STREAMPOOL_API streampool_status_t
streampool_imported_block_record_use(streampool_imported_block_t* block, streampool_queue_t* queue);

/* For any address in a live CUDA block that is not mapped: see mapping=off. */
STREAMPOOL_API streampool_status_t
streampool_legacy_ipc_handle(const void* pointer, streampool_legacy_ipc_handle_t* handle);

#ifdef __cplusplus
}
#endif
