#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "src/bench/cuda_peers.hpp"
#include "src/bench/peer_support.hpp"
#include "src/bench/shim.hpp"
#include "streampool/device.hpp"
#include "streampool/error.hpp"
#include "streampool/queue.hpp"

#define SHIM_FUNCTION(shim, name) (shim).find<decltype(name)>(#name)

namespace streampool::bench {

/// The allocator of a library with the functions of shim.hpp.
class ShimPeer {
 public:
  static void start(const SharedLibrary& shim, const Device& device) {
    if (!SHIM_FUNCTION(shim, shim_start)(device.ordinal())) {
      throw Error(ErrorCode::unavailable, "the peer cannot use the device");
    }
  }

  ShimPeer(const SharedLibrary& shim, std::span<const Queue> queues)
      : allocate_(SHIM_FUNCTION(shim, shim_allocate)),
        deallocate_(SHIM_FUNCTION(shim, shim_deallocate)),
        close_(SHIM_FUNCTION(shim, shim_close)),
        streams_(native_streams(queues)) {
    if (!SHIM_FUNCTION(shim, shim_open)()) {
      throw Error(ErrorCode::unavailable, "the peer cannot make its allocator");
    }
  }
  ShimPeer(const ShimPeer&) = delete;
  ShimPeer& operator=(const ShimPeer&) = delete;
  ~ShimPeer() { close_(); }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t queue) const {
    return require_block(allocate_(bytes, streams_[queue]), bytes);
  }
  void deallocate(void* block, std::size_t bytes, std::size_t queue, bool crosses_queues) const {
    deallocate_(block, bytes, streams_[queue], crosses_queues);
  }

 private:
  decltype(shim_allocate)* allocate_;
  decltype(shim_deallocate)* deallocate_;
  decltype(shim_close)* close_;
  std::vector<CUstream> streams_;
};

}  // namespace streampool::bench

#undef SHIM_FUNCTION
