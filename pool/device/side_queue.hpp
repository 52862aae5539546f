#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/order/timeline_table.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// The queue on which a device's freed blocks are checked. It waits for no other, but may share a
/// hardware queue with one that is stalled, so the host waits for it only so long. Every call is
/// thread-safe.
class SideQueue {
 public:
  /// The memory that a call was given stays in use until `work` has finished.
  struct HeldUp : std::exception {
    explicit HeldUp(Fence fence) : work(fence) {}
    Fence work;
  };
  /// Is given each part of the memory, and a copy of its bytes.
  using Reader = std::function<void(Address, std::span<const std::byte>)>;

  SideQueue(Backend& backend, TimelineTable& timelines);
  SideQueue(const SideQueue&) = delete;
  SideQueue& operator=(const SideQueue&) = delete;
  ~SideQueue();

  // These two throw HeldUp after `timeout`, or at once while an earlier call's work is held up.
  void fill(Extent memory, std::byte value, std::chrono::nanoseconds timeout);
  void read(Extent memory, const Reader& reader, std::chrono::nanoseconds timeout);

  [[nodiscard]] QueueHandle handle() const { return timeline_->queue(); }

 private:
  static constexpr std::size_t kBufferSize = 2 * kMiB;

  void run(const std::function<void()>& enqueue, std::chrono::nanoseconds timeout)
      SP_REQUIRES(mutex_);
  bool has_finished() SP_REQUIRES(mutex_);

  Backend& backend_;
  Timeline* timeline_ = nullptr;
  /// A copy to ordinary memory may block, so that serves only where there is no pinned memory.
  std::optional<Address> pinned_;
  std::vector<std::byte> ordinary_;

  Mutex mutex_;
  Fence work_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
