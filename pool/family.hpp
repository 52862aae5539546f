#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pool/group.hpp"

namespace streampool::engine {

/// What devices have in common if they share host memory and events. A pool may carry the stamps
/// of any queue of its family.
class Family {
 public:
  std::size_t take_slot() { return slot_count_++; }
  /// How many timelines the devices have.
  [[nodiscard]] std::size_t slot_count() const { return slot_count_; }

  /// Changes after any timeline has finished more, or has come to follow more.
  [[nodiscard]] std::uint64_t news() const { return news_.load(std::memory_order_acquire); }
  void announce() { ++news_; }

  Group& host_pools() { return host_pools_; }

 private:
  std::atomic<std::size_t> slot_count_{0};
  std::atomic<std::uint64_t> news_{0};
  Group host_pools_;
};

}  // namespace streampool::engine
