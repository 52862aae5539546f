/* The C API: stream-ordered allocation from a CUDA device's default pool.
 *
 * `stream` is a CUstream or cudaStream_t of the device's primary context; null is the legacy
 * default stream. It may be destroyed with work pending, unless STREAMPOOL_CONF says
 * streams_outlive_pool=true. The cause of a failure is logged, by default to stderr. */
#pragma once

#include <stddef.h> /* NOLINT(modernize-deprecated-headers): C includes this file too. */

#include "streampool/export.h"

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* A block for work enqueued on `stream` from now on. Null on failure, and for size 0. */
STREAMPOOL_API void* streampool_cuda_alloc(size_t size, int device, struct CUstream_st* stream);

/* The block is dead once the work that `stream` holds now is done. Null is ignored; so is `size`.
 */
STREAMPOOL_API void streampool_cuda_free(void* ptr, size_t size, int device,
                                         struct CUstream_st* stream);

#ifdef __cplusplus
}
#endif
