#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <vector>

#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// The pinned memory in which a paused pool's contents lie. It is addressed by offset, and grows by
/// whole segments. It has no lock.
class HostCopy {
 public:
  /// `memory` is null on a device that has no pinned memory.
  explicit HostCopy(MemoryProvider* memory) : memory_(memory) {}

  /// Grows to `bytes`. Gives how much host memory is missing for that, which is 0 on success.
  std::size_t grow_to(std::size_t bytes);
  /// No copy may be under way. Gives how much went back.
  std::size_t release();
  /// Visits the memory that holds `size` bytes from `offset` on, in order.
  void for_each_part(std::size_t offset, std::size_t size,
                     const std::function<void(Extent)>& visit) const;

  // Any thread may ask these.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool is_supported() const { return memory_ != nullptr; }
  [[nodiscard]] bool blocks_to_release() const {
    return bytes_ != 0 && memory_->blocks_to_deallocate();
  }

 private:
  MemoryProvider* const memory_;
  std::vector<Extent> segments_;
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace streampool::engine
