// The part of memory_stats that concerns one GPU's pools, and not its tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "fragments.hpp"
#include "ledger.hpp"
#include "pool_set.hpp"
#include "reservation.hpp"

namespace streampool::pytorch {

/// The caller holds the allocator's lock.
class PoolFigures {
 public:
  explicit PoolFigures(PoolSet& pools) : pools_(pools) {}

  void look() { reservation_.look(pools_.sums()); }
  void look_after_trim() {
    reservation_.look_after_trim(pools_.sums());
    fragments_.note_trim();
  }
  void note_device_wait() { ++device_waits_; }
  /// With the reserved bytes of all that there are.
  void look_at_private_pools(const std::map<c10::MempoolId_t, std::size_t>& reserved) {
    for (auto& [id, stat] : private_pools_) {
      if (!reserved.contains(id)) move_to(stat, 0);
    }
    for (const auto& [id, bytes] : reserved) move_to(private_pools_[id], bytes);
  }

  void add_to(auto& stats) {
    look();
    fragments_.survey_if_affordable(pools_.all());
    add_as_large(stats.reserved_bytes, reservation_.bytes);
    add_as_large(stats.segment, fragments_.runs);
    add_as_large(stats.inactive_split, fragments_.holes);
    add_as_large(stats.inactive_split_bytes, fragments_.bytes);
    stats.num_device_alloc += reservation_.take_calls;
    stats.num_device_free += reservation_.return_calls;
    stats.num_sync_all_streams += device_waits_;
    if constexpr (requires { stats.reserved_bytes_by_private_pools; }) {
      for (const auto& [id, stat] : private_pools_) {
        add_as_large(stats.reserved_bytes_by_private_pools[id], stat);
      }
    }
  }

  void reset_accumulated() {
    look();
    reservation_.reset_accumulated();
    device_waits_ = 0;
    reset_surveyed(&Stat::reset_accumulated);
  }
  void reset_peaks() {
    look();
    pools_.reset_peaks();
    look();
    reservation_.bytes.reset_peak();
    reset_surveyed(&Stat::reset_peak);
  }

 private:
  /// Blocks of all sizes share the pools' pages.
  static void add_as_large(c10::CachingAllocator::StatArray& sums, const Stat& part) {
    using Type = c10::CachingAllocator::StatType;
    for (const Type type : {Type::AGGREGATE, Type::LARGE_POOL}) {
      pytorch::add_to(sums[static_cast<std::size_t>(type)], part);
    }
  }
  void reset_surveyed(void (Stat::*reset_one)()) {
    fragments_.survey_if_affordable(pools_.all());
    fragments_.reset(reset_one);
    for (auto& [id, stat] : private_pools_) (stat.*reset_one)();
    std::erase_if(private_pools_, [](const auto& at) { return at.second.peak == 0; });
  }

  PoolSet& pools_;
  Reservation reservation_;
  Fragments fragments_;
  std::map<c10::MempoolId_t, Stat> private_pools_;
  std::int64_t device_waits_ = 0;
};

}  // namespace streampool::pytorch
