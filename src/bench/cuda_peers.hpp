#pragma once

#include <cuda.h>

#include <cstddef>
#include <span>
#include <vector>

#include "src/bench/peer_support.hpp"
#include "streampool/device.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"
#include "streampool/streampool.h"

namespace streampool::bench {

[[noreturn]] void throw_driver_error(CUresult result, const char* call);

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    throw_driver_error(result, call);
  }
}

/// As it is on the threads of a CUDA program.
void make_context_current(const Device& device);

std::vector<CUstream> native_streams(std::span<const Queue> queues);

/// streampool's two C functions, on raw streams.
class CFunctions {
 public:
  CFunctions(const Device& device, std::span<const Queue> queues)
      : default_pool_(device.default_pool()),
        ordinal_(device.ordinal()),
        streams_(native_streams(queues)) {}
  CFunctions(const CFunctions&) = delete;
  CFunctions& operator=(const CFunctions&) = delete;
  ~CFunctions() { default_pool_.trim(); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    return require_block(streampool_cuda_alloc(bytes, ordinal_, streams_[queue]), bytes);
  }
  void deallocate(void* block, std::size_t bytes, std::size_t queue,
                  bool /*crosses_queues*/) const {
    streampool_cuda_free(block, bytes, ordinal_, streams_[queue]);
  }

 private:
  Pool default_pool_;
  int ordinal_;
  std::vector<CUstream> streams_;
};

/// The driver's own pool, told to keep all its memory: by default, each synchronize empties it.
class DriverPoolPeer {
 public:
  static bool is_supported(const Device& device);

  DriverPoolPeer(const Device& device, std::span<const Queue> queues);
  DriverPoolPeer(const DriverPoolPeer&) = delete;
  DriverPoolPeer& operator=(const DriverPoolPeer&) = delete;
  ~DriverPoolPeer();

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    CUdeviceptr address = 0;
    if (bytes != 0) {
      check(alloc_async_(&address, bytes, streams_[queue]), "cuMemAllocAsync");
    }
    return reinterpret_cast<void*>(address);
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t queue,
                  bool /*crosses_queues*/) const {
    if (block == nullptr) {
      return;
    }
    check(free_async_(reinterpret_cast<CUdeviceptr>(block), streams_[queue]), "cuMemFreeAsync");
  }

 private:
  decltype(cuMemAllocAsync)* alloc_async_;
  decltype(cuMemFreeAsync)* free_async_;
  decltype(cuMemPoolTrimTo)* trim_to_;
  CUmemoryPool pool_ = nullptr;
  std::vector<CUstream> streams_;
};

}  // namespace streampool::bench
