// NCCL's hooks register the segments that a snapshot shows, and keep each until a tracker hears of
// its end. Other pages at a registered address would make a collective use the old ones.
#pragma once

#include <c10/core/AllocatorConfig.h>
#include <c10/util/env.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <utility>

#include "gpu.hpp"
#include "history.hpp"

namespace streampool::pytorch {

inline bool says_expandable_segments() {
  return c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments();
}

/// The caller holds the allocator's lock.
class Registrations {
 public:
  void note_tracker() {
    has_tracker_ = true;
    look_for_hook();
  }

  /// Before a snapshot of `asked`, or of all: fixes the MemPools that the hook may register.
  void fix_mem_pools(const Gpu& gpu, c10::MempoolId_t asked) {
    look_for_hook();
    if (!registers_all_) return;
    for (const auto& [id, pool] : gpu.private_pools()) {
      if (pool.mem_pool == nullptr || (asked != kNoPool && asked != id)) continue;
      pools_[&gpu].try_emplace(id, pool);
      pool.mem_pool->is_fixed = true;
    }
  }
  /// Whether a snapshot may show it. A private pool that is shown is kept until `end_released`.
  bool show(const Gpu& gpu, const caching::SegmentInfo& segment) {
    const auto owner = gpu.private_pools().find(segment.owner_private_pool_id);
    // Any other memory goes back unannounced.
    if (owner == gpu.private_pools().end()) return !registers_all_;
    if (const auto& mem_pool = owner->second.mem_pool; mem_pool && !mem_pool->is_fixed) return true;
    Shown& shown = pools_[&gpu].try_emplace(owner->first, owner->second).first->second;
    shown.sizes[segment.address] = segment.total_size;
    return true;
  }

  /// After a release. With no tracker, nothing has been registered.
  void let_go_if_untracked(const Gpu& gpu, c10::MempoolId_t id) {
    if (has_tracker_ || gpu.private_pools().contains(id)) return;
    if (const auto shown = pools_[&gpu].extract(id)) shown.mapped().unfix(gpu);
  }
  [[nodiscard]] bool keeps_released(const Gpu& gpu) {
    return std::ranges::any_of(
        pools_[&gpu], [&](const auto& at) { return !gpu.private_pools().contains(at.first); });
  }
  /// Announces the end of the released pools that have no block left, and lets them go.
  void end_released(const Gpu& gpu, const Ledger& ledger, const History& history) {
    const auto device = static_cast<c10::DeviceIndex>(gpu.device().ordinal());
    std::erase_if(pools_[&gpu], [&](const auto& at) {
      const auto& [id, shown] = at;
      if (gpu.private_pools().contains(id) || !ledger.blocks_of(id).empty()) return false;
      for (const auto& [address, size] : shown.sizes) {
        history.announce_segment_end(device, id, address, size);
      }
      shown.unfix(gpu);
      return true;
    });
  }

 private:
  struct Shown {
    explicit Shown(const PrivatePool& pool) : memory(*pool.memory), mem_pool(pool.mem_pool) {}

    void unfix(const Gpu& gpu) const {
      if (mem_pool == nullptr) return;
      mem_pool->is_fixed = false;
      for (void* const address : std::exchange(mem_pool->withheld, {})) {
        gpu.await_device_at_free(mem_pool->pool, address);
        mem_pool->pool.deallocate_sync(address);
      }
    }

    GraphMemory memory;
    std::shared_ptr<MemPool> mem_pool;
    /// By address.
    std::map<std::size_t, std::size_t> sizes;
  };

  /// The hook decides once, as it takes its first snapshot or attaches its tracker.
  void look_for_hook() {
    for (const char* const name : {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
                                   "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"}) {
      const bool is_asked_for = c10::utils::get_env(name).value_or("").find_first_of("1tTyY") == 0;
      if (is_asked_for && !says_expandable_segments()) registers_all_ = true;
    }
  }

  bool has_tracker_ = false;
  bool registers_all_ = false;
  std::map<const Gpu*, std::map<c10::MempoolId_t, Shown>> pools_;
};

}  // namespace streampool::pytorch
