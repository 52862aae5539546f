// PyTorch's live blocks, and its statistics of them.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plain_blocks.hpp"
#include "streampool/queue.hpp"
#include "usage.hpp"

namespace streampool::pytorch {

// NOLINTNEXTLINE(misc-unused-alias-decls): the files that include this one use it.
namespace caching = c10::cuda::CUDACachingAllocator;
using Context = std::shared_ptr<c10::GatheredContext>;

inline constexpr c10::MempoolId_t kNoPool{0, 0};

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

/// The caller holds the allocator's lock, for the calls from `add` on.
class Ledger {
 public:
  [[nodiscard]] const Homes& homes() const { return homes_; }
  Usage& usage(c10::DeviceIndex device) { return usage_[static_cast<std::uint8_t>(device)]; }

  /// If there is no room for it, it is for `add`.
  [[nodiscard]] bool try_add_plain(void* address, PlainBlock block) {
    if (!plain_.try_add(address, block)) return false;
    usage(homes_[block.home].device).add(block.requested);
    return true;
  }
  std::optional<PlainBlock> remove_plain(const void* address) {
    const std::optional<PlainBlock> block = plain_.take(address);
    if (block) usage(homes_[block->home].device).remove(block->requested);
    return block;
  }
  [[nodiscard]] Block describe(PlainBlock block) const {
    const Home& home = homes_[block.home];
    return {.requested = block.requested,
            .device = home.device,
            .stream = home.stream,
            .queue = home.queue};
  }

  void add(void* address, Block block) {
    usage(block.device).add(block.requested);
    blocks_.insert_or_assign(address, std::move(block));
  }
  void add_home(const Home& home) { homes_.add(home); }

  /// Empty if no block is live there. `address` is not null.
  std::optional<Block> remove(void* address) {
    if (const auto plain = remove_plain(address)) return describe(*plain);
    const auto entry = blocks_.extract(address);
    if (!entry) return std::nullopt;
    usage(entry.mapped().device).remove(entry.mapped().requested);
    return std::move(entry.mapped());
  }

  std::optional<Block> find(const void* address) {
    if (address == nullptr) return std::nullopt;
    if (const auto plain = plain_.find(address)) return describe(*plain);
    const auto found = blocks_.find(const_cast<void*>(address));
    return found != blocks_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// `pool` is a private one.
  [[nodiscard]] std::vector<std::pair<void*, Block>> blocks_of(c10::MempoolId_t pool) const {
    std::vector<std::pair<void*, Block>> found;
    for (const auto& [address, block] : blocks_) {
      if (block.private_pool == pool) found.emplace_back(address, block);
    }
    return found;
  }

  /// By address.
  [[nodiscard]] std::map<std::size_t, Block> blocks_on(c10::DeviceIndex device) const {
    std::map<std::size_t, Block> found;
    const auto note = [&](void* address, const Block& block) {
      if (block.device == device) found.emplace(reinterpret_cast<std::size_t>(address), block);
    };
    for (const auto& [address, block] : blocks_) note(address, block);
    plain_.for_each([&](void* address, PlainBlock block) { note(address, describe(block)); });
    return found;
  }

 private:
  PlainBlocks plain_;
  std::array<Usage, C10_COMPILE_TIME_MAX_GPUS> usage_;
  Homes homes_;
  /// All others.
  std::unordered_map<void*, Block> blocks_;
};

}  // namespace streampool::pytorch
