// PyTorch's live blocks, and its statistics of them.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "streampool/queue.hpp"

namespace streampool::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;
using Context = std::shared_ptr<c10::GatheredContext>;

inline constexpr c10::MempoolId_t kNoPool{0, 0};
/// Where PyTorch's statistics draw the line between small and large.
inline constexpr std::size_t kLargestSmallBlock = std::size_t{1} << 20;

inline constexpr std::size_t kAlignment = 512;

/// As PyTorch does, so that both count the same bytes for a tensor.
inline std::size_t rounded(std::size_t size) {
  return size > SIZE_MAX - kAlignment ? size : (size + kAlignment - 1) / kAlignment * kAlignment;
}

struct MemPool;

struct Block {
  std::size_t requested = 0;
  c10::DeviceIndex device = 0;
  cudaStream_t stream = nullptr;
  /// Null for an external stream, which may be destroyed before the block is freed.
  const Queue* queue = nullptr;
  std::weak_ptr<const Queue> external_queue;
  c10::MempoolId_t private_pool = kNoPool;
  /// Null for a block of the default pool.
  std::shared_ptr<MemPool> mem_pool;
  bool is_in_graph_memory = false;
  /// From PyTorch's own allocator.
  bool is_native = false;
  Context context;

  /// Whether it is a block of a MemPool's own pool, which may unmap it once it is freed.
  [[nodiscard]] bool is_direct() const { return mem_pool != nullptr && !is_in_graph_memory; }
};

class Ledger {
 public:
  void add(void* address, Block block) {
    count(block, &c10::CachingAllocator::Stat::increase);
    blocks_.insert_or_assign(address, std::move(block));
  }

  /// `address` is that of a live block.
  Block remove(void* address) {
    Block block = std::move(blocks_.extract(address).mapped());
    count(block, &c10::CachingAllocator::Stat::decrease);
    return block;
  }

  Block* find(const void* address) {
    const auto found = blocks_.find(const_cast<void*>(address));
    return found != blocks_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] std::vector<std::pair<void*, Block>> blocks_of(c10::MempoolId_t pool) const {
    std::vector<std::pair<void*, Block>> found;
    for (const auto& [address, block] : blocks_) {
      if (block.private_pool == pool) found.emplace_back(address, block);
    }
    return found;
  }

  [[nodiscard]] const std::unordered_map<void*, Block>& blocks() const { return blocks_; }

  /// Without the reserved bytes, which only the pool knows.
  caching::DeviceStats& stats(c10::DeviceIndex device) { return stats_[device]; }

  void reset(c10::DeviceIndex device, void (c10::CachingAllocator::Stat::*reset_one)()) {
    caching::DeviceStats& all = stats_[device];
    for (auto* array : {&all.allocation, &all.allocated_bytes, &all.requested_bytes}) {
      for (auto& stat : *array) (stat.*reset_one)();
    }
  }

 private:
  void count(const Block& block, void (c10::CachingAllocator::Stat::*change)(std::size_t)) {
    using Type = c10::CachingAllocator::StatType;
    caching::DeviceStats& all = stats_[block.device];
    const Type own = block.requested <= kLargestSmallBlock ? Type::SMALL_POOL : Type::LARGE_POOL;
    for (const Type type : {Type::AGGREGATE, own}) {
      const auto index = static_cast<std::size_t>(type);
      (all.allocation[index].*change)(1);
      (all.allocated_bytes[index].*change)(rounded(block.requested));
      (all.requested_bytes[index].*change)(block.requested);
    }
  }

  std::unordered_map<void*, Block> blocks_;
  std::unordered_map<c10::DeviceIndex, caching::DeviceStats> stats_;
};

}  // namespace streampool::pytorch
