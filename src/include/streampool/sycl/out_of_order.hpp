// Frees on out-of-order queues. SYCL's only event for all the work of such a queue is a barrier,
// which would hold up later commands. So allocations get only memory with no pending work, and a
// free is done once its queue has been seen idle. Not for direct use.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/event.hpp"
#include "streampool/sycl/command_frees.hpp"
#include "streampool/sycl/lanes.hpp"
#include "streampool/sycl/pacer.hpp"
#include "streampool/sycl/streams.hpp"

namespace streampool::sycl_ext::detail {

class IdleProbe {
 public:
  explicit IdleProbe(sycl::queue queue) : queue_(std::move(queue)) {}

  /// For the Submitter's thread.
  bool is_idle() {
    if (!queue_) return true;
    const bool was_closed = is_closed_;
    if (!looks_idle()) return false;
    // In DPC++ 2025 `ext_oneapi_empty` overlooks a command that has not reached the driver yet. A
    // group with no command holds nothing up, follows the program's barriers, and is submitted only
    // after what a finished host task has released.
    last_group_ = queue_->submit([](sycl::handler& /*handler*/) {});
    if (!looks_idle()) return false;
    backlog = 0;
    if (was_closed) queue_.reset();
    return true;
  }

  /// No more is freed on the queue, so the probe can let go of it once it is idle.
  void close() { is_closed_ = true; }

  /// About the bytes that have been freed since it was last idle.
  std::atomic<std::size_t> backlog{0};

 private:
  [[nodiscard]] bool looks_idle() const {
    return !is_recording(*queue_) && is_complete(last_group_) && queue_->ext_oneapi_empty();
  }

  std::optional<sycl::queue> queue_;
  sycl::event last_group_;
  std::atomic<bool> is_closed_{false};
};

class OutOfOrderStream final : public Stream {
 public:
  explicit OutOfOrderStream(std::shared_ptr<IdleProbe> probe) : probe_(std::move(probe)) {}

  std::unique_ptr<Marker> mark() override {
    return std::make_unique<QueueMarker>(
        [probe = probe_] { return complete_if(probe->is_idle()); });
  }

 private:
  const std::shared_ptr<IdleProbe> probe_;
};

class OutOfOrderLane final : public Lane {
 public:
  OutOfOrderLane(Source& source, const sycl::queue& queue)
      : OutOfOrderLane(source, std::make_shared<IdleProbe>(queue)) {}
  ~OutOfOrderLane() override { probe_->close(); }

  void* allocate(const Pool& pool, std::size_t size) override {
    std::optional<Event> end;
    pacer_.pause_while_far_ahead(pool, probe_->backlog, [&] {
      // Through the library, so that the pools learn of it.
      if (!end) end = queue().record();
      return end->is_finished() ? 0 : probe_->backlog.load();
    });
    return command_frees_.allocate(pool, size);
  }

  void deallocate(void* block, const BlockOwner& owner) override {
    const std::size_t size = size_of(block);
    Lane::deallocate(block, owner);
    probe_->backlog += size;
  }

 private:
  OutOfOrderLane(Source& source, const std::shared_ptr<IdleProbe>& probe)
      : Lane(source, std::make_unique<OutOfOrderStream>(probe)),
        probe_(probe),
        command_frees_(CommandFrees::of(source)) {}

  const std::shared_ptr<IdleProbe> probe_;
  CommandFrees& command_frees_;
  Pacer pacer_;
};

}  // namespace streampool::sycl_ext::detail
