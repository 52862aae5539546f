// A GPU's pools in PyTorch's terms, where a segment is a run of adjacent blocks.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "gpu.hpp"
#include "ledger.hpp"

namespace streampool::pytorch {

inline bool is_graph_memory(const BlockInfo& block) { return block.tag == "graph memory"; }

class Segments {
 public:
  Segments(c10::DeviceIndex device, const Gpu& gpu, const Ledger& ledger, bool is_mapped)
      : device_(device), is_mapped_(is_mapped), blocks_(ledger.blocks_on(device)) {
    for (const auto& [id, pool] : gpu.private_pools()) {
      if (!pool.memory) continue;
      for (const GraphMemory::Block& part : pool.memory->parts())
        owners_[number(part.address)] = id;
    }
    add_default_pool(gpu);
    for (const auto& mem_pool : gpu.pools().mem_pools()) add_mem_pool(*mem_pool);
  }

  [[nodiscard]] const std::vector<caching::SegmentInfo>& all() const { return segments_; }

 private:
  static std::size_t number(const void* address) { return reinterpret_cast<std::size_t>(address); }

  void add_default_pool(const Gpu& gpu) {
    for (const BlockInfo& info : gpu.pool().snapshot().blocks) {
      const std::size_t address = number(info.address);
      if (!is_graph_memory(info)) {
        add(address, info.size, kNoPool, info.state, info.requested_size);
      } else if (const auto owner = owners_.find(address); owner != owners_.end()) {
        add_graph_memory(address, address + info.size, owner->second);
      } else {
        add_graph_memory(address, address + info.size, released_owner(address, info.size));
      }
    }
  }

  /// A fixed one shows only what stays where it is.
  void add_mem_pool(const MemPool& mem_pool) {
    end_ = 0;
    for (const BlockInfo& info : mem_pool.pool.snapshot().blocks) {
      const std::size_t address = number(info.address);
      if (is_graph_memory(info)) {
        // In a region it may be a graph's own pool's.
        const auto owner = owners_.find(address);
        add_graph_memory(address, address + info.size,
                         owner != owners_.end() ? owner->second : mem_pool.id);
      } else if (mem_pool.withheld.contains(info.address)) {
        add(address, info.size, mem_pool.id, BlockState::cached, 0);
      } else if (!mem_pool.is_fixed || blocks_.contains(address)) {
        add(address, info.size, mem_pool.id, info.state, info.requested_size);
      }
    }
  }

  /// A pool that has been released is known only by the blocks that are left in it.
  [[nodiscard]] c10::MempoolId_t released_owner(std::size_t address, std::size_t size) const {
    if (end_ > address) return segments_.back().owner_private_pool_id;
    const auto block = blocks_.lower_bound(address);
    return block != blocks_.end() && block->first - address < size ? block->second.private_pool
                                                                   : kNoPool;
  }

  void add_graph_memory(std::size_t start, std::size_t stop, c10::MempoolId_t owner) {
    // A block may reach in from the part before.
    for (std::size_t address = std::max(start, end_); address < stop; address = end_) {
      const auto next = blocks_.lower_bound(address);
      if (next != blocks_.end() && next->first == address) {
        add(address, rounded(next->second.requested), owner, BlockState::live, 0);
      } else {
        const std::size_t hole_end = next != blocks_.end() ? std::min(next->first, stop) : stop;
        add(address, hole_end - address, owner, BlockState::cached, 0);
      }
    }
  }

  void add(std::size_t address, std::size_t size, c10::MempoolId_t owner, BlockState state,
           std::size_t requested) {
    if (end_ != address || segments_.back().owner_private_pool_id != owner) {
      caching::SegmentInfo& added = segments_.emplace_back();
      added.device = device_;
      added.address = address;
      added.is_large = true;
      added.is_expandable = is_mapped_;
      added.owner_private_pool_id = owner;
    }
    caching::SegmentInfo& segment = segments_.back();
    caching::BlockInfo& block = segment.blocks.emplace_back();
    block.size = size;
    segment.total_size += size;
    end_ = address + size;
    if (state != BlockState::live) return;
    block.allocated = block.active = true;
    block.requested_size = requested;
    if (const auto known = blocks_.find(address); known != blocks_.end()) {
      block.requested_size = known->second.requested;
      block.context_when_allocated = known->second.context;
      segment.stream = known->second.stream;
    }
    segment.allocated_size += size;
    segment.active_size += size;
    segment.requested_size += block.requested_size;
  }

  const c10::DeviceIndex device_;
  const bool is_mapped_;
  const std::map<std::size_t, Block> blocks_;
  /// By the address of each part of their graph memory.
  std::map<std::size_t, c10::MempoolId_t> owners_;
  std::vector<caching::SegmentInfo> segments_;
  /// Of the last segment, within one pool.
  std::size_t end_ = 0;
};

}  // namespace streampool::pytorch
