// What the adapters share. Not for direct use, though their inline code makes the exported
// functions part of the library's binary interface.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <string>
#include <string_view>

#include "streampool/error.hpp"
#include "streampool/export.h"
#include "streampool/pool.hpp"

struct CUstream_st;

namespace streampool::detail {

// On a stream of the pool's device, which promises nothing unless streampool_cuda_stream_promise
// says so.
[[nodiscard]] STREAMPOOL_API void* allocate_on_stream(const Pool& pool, std::size_t size,
                                                      CUstream_st* stream, std::size_t alignment);
STREAMPOOL_API void deallocate_on_stream(const Pool& pool, void* block, CUstream_st* stream);

/// A pool of device memory whose reserved bytes count against the limit of the device's default
/// pool. They trim one another for room, as under a Budget.
[[nodiscard]] STREAMPOOL_API Pool open_private_pool(const Device& device);
/// The reserved bytes of the default pool and of all those. It takes no lock.
[[nodiscard]] STREAMPOOL_API std::size_t reserved_with_private_pools(const Device& device);

/// The tag of a block that the program has freed, and that an adapter keeps from its pool. The
/// out-of-memory message does not call those live.
inline constexpr std::string_view kWithheldTag = "freed, but kept by a MemPool";
/// Of Pool::stats, only the reserved bytes, their peak and the driver calls. It takes no lock.
[[nodiscard]] STREAMPOOL_API PoolStats reservation_stats(const Pool& pool);

struct BlockOwner {
  /// What `Device::native` gives for the pool's device. Null if no pool holds the address.
  void* native_device = nullptr;
  MemoryKind kind = MemoryKind::device;
  bool is_default_pool = false;
};
/// Which pool holds an address, live or not. For the start of a live block it takes no lock.
[[nodiscard]] STREAMPOOL_API BlockOwner owner_of(const void* pointer);

STREAMPOOL_API void log_failed_free(const std::exception& failure) noexcept;

/// What cudaMalloc gives, and textures need.
inline constexpr std::size_t kCudaAlignment = 512;

/// One that is not a power of two stays, to be refused.
constexpr std::size_t at_least_cuda_alignment(std::size_t alignment) {
  return alignment != 0 && kCudaAlignment % alignment == 0 ? kCudaAlignment : alignment;
}

template <typename Free>
void free_or_log(Free free) noexcept {
  try {
    free();
  } catch (const std::exception& failure) {
    log_failed_free(failure);
  }
}

template <typename T>
std::size_t array_size(std::size_t count) {
  if (count > SIZE_MAX / sizeof(T)) throw std::bad_array_new_length();
  return count * sizeof(T);
}

inline const Pool& require_cuda(const Pool& pool) {
  const Backend backend = pool.device().backend();
  if (backend == Backend::cuda) return pool;
  throw Error(ErrorCode::invalid_argument,
              "this adapter needs a pool of a CUDA device, and got one of the " +
                  std::string(to_string(backend)) + " backend");
}

/// What null means in the including program.
inline CUstream_st* as_compiled(CUstream_st* stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (stream == nullptr) return reinterpret_cast<CUstream_st*>(0x2);  // cudaStreamPerThread
#endif
  return stream;
}

/// The nearest cudaError_t.
inline int cuda_status(const Error& error) {
  switch (error.code()) {
    case ErrorCode::invalid_argument:
      return 1;  // cudaErrorInvalidValue
    case ErrorCode::unsupported:
      return 801;  // cudaErrorNotSupported
    default:
      return 999;  // cudaErrorUnknown
  }
}

}  // namespace streampool::detail
