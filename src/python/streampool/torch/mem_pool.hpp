// The memory of a torch.cuda.MemPool that has no allocator of its own.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <optional>
#include <set>

#include "streampool/adapter_support.hpp"

namespace streampool::pytorch {

/// Tensors are blocks of its pool. Those of captures lie in a GraphMemory over that. It outlasts
/// PyTorch's object for as long as the pool holds memory. The allocator's lock guards it.
struct MemPool {
  MemPool(const Device& device, c10::MempoolId_t id)
      : id(id), pool(detail::open_private_pool(device)) {}

  const c10::MempoolId_t id;
  const Pool pool;

  /// Whether the graphs that a thread begins inside it have their memory in it too.
  bool is_region = false;
  /// Whether PyTorch's object has gone, though graphs may still use the id.
  bool is_dropped = false;
  /// Whether those have gone too.
  bool is_released = false;
  /// Whether a graph may use it that is not in its use count.
  bool has_uncounted_graphs = false;
  /// The latest that has allocated from it.
  std::optional<c10::CaptureId_t> capture;

  /// Whether its pages must stay at their addresses, for NCCL or a checkpoint. All new tensors then
  /// lie in the GraphMemory, and the pool does not get the older ones back.
  bool is_fixed = false;
  /// Those older ones, once they are freed.
  std::set<void*> withheld;
};

}  // namespace streampool::pytorch
