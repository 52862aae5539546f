// The pools that hold one GPU's tensors, and their sums.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "mem_pool.hpp"
#include "usage.hpp"

namespace streampool::pytorch {

/// The caller holds the allocator's lock, but for `note_peak`.
class PoolSet {
 public:
  explicit PoolSet(const Device& device) : device_(device) {}

  std::shared_ptr<MemPool> add(c10::MempoolId_t id) {
    has_mem_pools_ = true;
    return mem_pools_.emplace_back(std::make_shared<MemPool>(device_, id));
  }
  void forget_released_if_empty() {
    std::erase_if(mem_pools_, [&](const auto& mem_pool) {
      if (!mem_pool->is_released) return false;
      const PoolStats stats = detail::reservation_stats(mem_pool->pool);
      if (stats.reserved_bytes == 0) forgotten_driver_calls_ += stats.driver_calls;
      return stats.reserved_bytes == 0;
    });
    has_mem_pools_ = !mem_pools_.empty();
  }

  [[nodiscard]] const std::vector<std::shared_ptr<MemPool>>& mem_pools() const {
    return mem_pools_;
  }
  /// With the default pool.
  [[nodiscard]] std::vector<Pool> all() const {
    std::vector<Pool> pools{default_pool_};
    for (const auto& mem_pool : mem_pools_) pools.push_back(mem_pool->pool);
    return pools;
  }
  [[nodiscard]] std::vector<Pool> released() const {
    std::vector<Pool> pools;
    for (const auto& mem_pool : mem_pools_) {
      if (mem_pool->is_released) pools.push_back(mem_pool->pool);
    }
    return pools;
  }

  [[nodiscard]] std::size_t allocated_bytes() const {
    std::size_t bytes = 0;
    for (const Pool& pool : all()) bytes += pool.stats().allocated_bytes;
    return bytes;
  }
  [[nodiscard]] std::size_t reserved_bytes() const {
    return detail::reserved_with_private_pools(device_);
  }

  /// After an allocation. Each pool knows its own peak, but those need not have come together.
  void note_peak() {
    if (has_mem_pools_) raise_peak(peak_, reserved_bytes());
  }
  /// Only the reserved bytes, their peak and the driver calls.
  [[nodiscard]] PoolStats sums() const {
    PoolStats sums = detail::reservation_stats(default_pool_);
    sums.reserved_bytes = reserved_bytes();
    sums.peak_reserved_bytes =
        std::max({peak_.load(), sums.reserved_bytes, sums.peak_reserved_bytes});
    sums.driver_calls += forgotten_driver_calls_;
    for (const auto& own : mem_pools_) {
      sums.driver_calls += detail::reservation_stats(own->pool).driver_calls;
    }
    return sums;
  }
  void reset_peaks() {
    for (const Pool& pool : all()) pool.reset_peaks();
    peak_ = 0;
    note_peak();
  }

 private:
  const Device device_;
  const Pool default_pool_ = device_.default_pool();
  std::vector<std::shared_ptr<MemPool>> mem_pools_;
  std::atomic<bool> has_mem_pools_{false};
  std::atomic<std::size_t> peak_{0};
  std::uint64_t forgotten_driver_calls_ = 0;
};

}  // namespace streampool::pytorch
