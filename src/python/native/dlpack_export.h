/* DLPack capsules for streampool.Buffer. Their deleters are native, since a consumer may call one
 * on any thread, without the GIL, or after the interpreter has gone. */
#pragma once

#include "toolchain/python/limited_api.h"
/* After that one. */
#include <Python.h>
#include <dlpack/dlpack.h>

#include "streampool/pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A share in a block. The last one frees the block on its queue. */
typedef struct BlockShare BlockShare;

/* Null for lack of memory, and the block has then been freed. */
BlockShare* block_share_create(streampool_pool_t* pool, void* block, streampool_queue_t* queue);
void block_share_release(BlockShare* share);

/* A new capsule with a share of its own, for a tensor in C order. It fills in the data and the
 * strides. The caller holds the GIL. */
PyObject* block_share_export(const BlockShare* share, DLTensor tensor, bool is_versioned,
                             bool is_copy);

#ifdef __cplusplus
}
#endif
