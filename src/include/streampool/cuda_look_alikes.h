/* cudaMallocAsync, cudaMallocFromPoolAsync, cudaFreeAsync and cudaFree on streampool's pools, for
 * C, C++ and CUDA programs on the runtime API: write `streampool` for `cuda` in these four names.
 * docs/c-api.md lists what differs. */
#pragma once

#include <cuda_runtime_api.h>

#include "streampool/cuda_streams.h"

/* NOLINTBEGIN(google-readability-casting, modernize-use-nullptr, readability-identifier-naming):
 * this is C, with CUDA's spelling. All is static, since files may differ in their default stream.
 */

static inline cudaStream_t streampool_detail_stream(cudaStream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (stream == NULL) return cudaStreamPerThread;
#endif
  return stream;
}

/* Only the runtime can set what cudaGetLastError gives, so after a failure it gets a call that
 * fails too. Relaxed mode keeps that call from voiding a capture. */
static inline cudaError_t streampool_detail_error(int code) {
  if (code != cudaSuccess) {
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    void* never = NULL;
    if (cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess) {
      (void)cudaMalloc(code == cudaErrorMemoryAllocation ? &never : NULL, SIZE_MAX / 2);
      (void)cudaThreadExchangeStreamCaptureMode(&mode);
    }
  }
  return (cudaError_t)code;
}

static inline cudaError_t streampoolMallocAsync(void** ptr, size_t size, cudaStream_t stream) {
  return streampool_detail_error(
      streampool_cuda_malloc_async(ptr, size, streampool_detail_stream(stream)));
}

static inline cudaError_t streampoolMallocFromPoolAsync(void** ptr, size_t size,
                                                        cudaMemPool_t mem_pool,
                                                        cudaStream_t stream) {
  return streampool_detail_error(streampool_cuda_malloc_from_pool_async(
      ptr, size, mem_pool, streampool_detail_stream(stream)));
}

static inline cudaError_t streampoolFreeAsync(void* ptr, cudaStream_t stream) {
  return streampool_detail_error(streampool_cuda_free_async(ptr, streampool_detail_stream(stream)));
}

static inline cudaError_t streampoolFree(void* ptr) {
  /* Programs free null to start the runtime. */
  return ptr == NULL ? cudaFree(NULL) : streampool_detail_error(streampool_cuda_free_sync(ptr));
}

/* See streampool_cuda_mem_pool. */
static inline cudaError_t streampoolMemPool(cudaMemPool_t* mem_pool, streampool_pool_t* pool) {
  return streampool_detail_error(streampool_cuda_mem_pool(mem_pool, pool));
}

/* See streampool_cuda_stream_promise and streampool_cuda_stream_withdraw. */
static inline cudaError_t streampoolStreamPromise(cudaStream_t stream) {
  return streampool_detail_error(streampool_cuda_stream_promise(streampool_detail_stream(stream)));
}

static inline cudaError_t streampoolStreamWithdraw(cudaStream_t stream) {
  return streampool_detail_error(streampool_cuda_stream_withdraw(streampool_detail_stream(stream)));
}

#ifdef __cplusplus

/* The overloads of cuda_runtime.h. */

template <typename T>
static inline cudaError_t streampoolMallocAsync(T** ptr, size_t size, cudaStream_t stream) {
  return streampoolMallocAsync(static_cast<void**>(static_cast<void*>(ptr)), size, stream);
}

template <typename T>
static inline cudaError_t streampoolMallocFromPoolAsync(T** ptr, size_t size,
                                                        cudaMemPool_t mem_pool,
                                                        cudaStream_t stream) {
  return streampoolMallocFromPoolAsync(static_cast<void**>(static_cast<void*>(ptr)), size, mem_pool,
                                       stream);
}

static inline cudaError_t streampoolMallocAsync(void** ptr, size_t size, cudaMemPool_t mem_pool,
                                                cudaStream_t stream) {
  return streampoolMallocFromPoolAsync(ptr, size, mem_pool, stream);
}

template <typename T>
static inline cudaError_t streampoolMallocAsync(T** ptr, size_t size, cudaMemPool_t mem_pool,
                                                cudaStream_t stream) {
  return streampoolMallocFromPoolAsync(ptr, size, mem_pool, stream);
}

#endif
/* NOLINTEND(google-readability-casting, modernize-use-nullptr, readability-identifier-naming) */
