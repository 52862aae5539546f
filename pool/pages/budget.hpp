#pragma once

#include <atomic>
#include <cstddef>

#include "pool/base/pool_group.hpp"
#include "pool/base/units.hpp"

namespace streampool::engine {

/// One cap on the reserved bytes of several pools, which may be on several devices.
class Budget {
 public:
  explicit Budget(std::size_t limit) : limit_(limit) {}

  [[nodiscard]] std::size_t limit() const { return limit_; }
  [[nodiscard]] std::size_t reserved() const { return reserved_; }
  [[nodiscard]] std::size_t headroom() const { return less_or_zero(limit(), reserved()); }
  /// What a lower limit has left above it.
  [[nodiscard]] std::size_t excess() const { return less_or_zero(reserved(), limit()); }

  void set_limit(std::size_t limit) {
    limit_ = limit;
    pools_.trim(excess(), nullptr);
  }

  bool try_charge(std::size_t bytes) {
    std::size_t reserved = reserved_;
    while (bytes <= less_or_zero(limit(), reserved)) {
      if (reserved_.compare_exchange_weak(reserved, reserved + bytes)) return true;
    }
    return false;
  }
  void refund(std::size_t bytes) { reserved_ -= bytes; }

  PoolGroup& pools() { return pools_; }

 private:
  std::atomic<std::size_t> limit_;
  std::atomic<std::size_t> reserved_{0};
  PoolGroup pools_;
};

}  // namespace streampool::engine
