// PyTorch's CUDA caching allocator behind a C interface, so that the benchmarks build without it.
// No exception crosses it: the cause of a failure is written to stderr.
#pragma once

#include <cstddef>

struct CUstream_st;

extern "C" {

/// Starts the CUDA runtime and the allocator, so that no timed call has to. False on failure.
bool pytorch_shim_start(int device) noexcept;
/// Null on failure, and for size 0.
void* pytorch_shim_alloc(std::size_t size, CUstream_st* stream) noexcept;
/// For a block that only its allocating stream used.
void pytorch_shim_free(void* block) noexcept;
/// For a block that `stream` used too: `Tensor.record_stream`, then the free.
void pytorch_shim_free_after(void* block, CUstream_st* stream) noexcept;
void pytorch_shim_empty_cache() noexcept;
}
