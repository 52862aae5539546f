#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "bench/cuda_peers.hpp"
#include "bench/peer_support.hpp"
#include "bench/pytorch_shim.hpp"
#include "streampool/device.hpp"
#include "streampool/error.hpp"
#include "streampool/queue.hpp"

#define SHIM_FUNCTION(shim, name) (shim).find<decltype(name)>(#name)

namespace streampool::bench {

/// PyTorch's caching allocator, in the mode that PYTORCH_CUDA_ALLOC_CONF selects.
class PyTorchPeer {
 public:
  static void start(const SharedLibrary& shim, const Device& device) {
    if (!SHIM_FUNCTION(shim, pytorch_shim_start)(device.ordinal())) {
      throw Error(ErrorCode::unavailable, "PyTorch cannot use the device");
    }
  }

  PyTorchPeer(const SharedLibrary& shim, std::span<const Queue> queues)
      : alloc_(SHIM_FUNCTION(shim, pytorch_shim_alloc)),
        free_(SHIM_FUNCTION(shim, pytorch_shim_free)),
        free_after_(SHIM_FUNCTION(shim, pytorch_shim_free_after)),
        empty_cache_(SHIM_FUNCTION(shim, pytorch_shim_empty_cache)),
        streams_(native_streams(queues)) {}
  PyTorchPeer(const PyTorchPeer&) = delete;
  PyTorchPeer& operator=(const PyTorchPeer&) = delete;
  ~PyTorchPeer() { empty_cache_(); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    return require_block(alloc_(bytes, streams_[queue]), bytes);
  }
  void deallocate(void* block, std::size_t /*bytes*/, std::size_t queue,
                  bool crosses_queues) const {
    if (crosses_queues) {
      free_after_(block, streams_[queue]);
    } else {
      free_(block);
    }
  }

 private:
  decltype(pytorch_shim_alloc)* alloc_;
  decltype(pytorch_shim_free)* free_;
  decltype(pytorch_shim_free_after)* free_after_;
  decltype(pytorch_shim_empty_cache)* empty_cache_;
  std::vector<CUstream> streams_;
};

}  // namespace streampool::bench

#undef SHIM_FUNCTION
