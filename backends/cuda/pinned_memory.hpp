#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <set>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// Pinned segments of one host kind. cuMemHostAlloc zeroes and locks small pages on one thread, so
/// a large segment is made resident here instead, and then registered.
class PinnedMemory {
 public:
  static constexpr std::size_t kSmallestRegistered = 8 * engine::kMiB;

  PinnedMemory(const Context& context, MemoryKind kind) : context_(context), kind_(kind) {}

  std::optional<Address> allocate(std::size_t size);
  /// Waits for all the device's work.
  void deallocate(Extent memory);

 private:
  [[nodiscard]] bool can_register() const;
  /// Takes the memory over. False, with the memory unmapped, if the driver refuses it.
  bool register_segment(Extent memory);
  std::optional<Address> allocate_from_driver(std::size_t size);
  bool is_registered(Address segment);
  void forget(Extent memory);

  const Context& context_;
  const Driver& driver_ = context_.driver();
  const MemoryKind kind_;
  std::atomic<bool> is_registering_refused_ = false;
  Mutex mutex_;
  std::set<Address> registered_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::cuda
