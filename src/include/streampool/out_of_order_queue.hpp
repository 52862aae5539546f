#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "streampool/device.hpp"
#include "streampool/event.hpp"
#include "streampool/export.h"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {
class Lanes;
}

/// A shared handle to a queue whose commands are ordered only by the events that they are given,
/// `after`. Any number of threads may use one.
///
/// Up to 32 chains of commands run side by side. Beyond that one may wait for an earlier one.
class STREAMPOOL_API OutOfOrderQueue {
 public:
  struct Allocation {
    void* block = nullptr;
    /// Work on the block must follow it.
    Event ready;
  };

  explicit OutOfOrderQueue(const Device& device);

  OutOfOrderQueue(const OutOfOrderQueue&) = default;  // No move: a handle is never empty.
  OutOfOrderQueue& operator=(const OutOfOrderQueue&) = default;

  [[nodiscard]] Device device() const;

  /// Gives the address at once. It may be of memory whose free has finished or is among `after`.
  [[nodiscard]] Allocation allocate(const Pool& pool, std::size_t size,
                                    const std::vector<Event>& after = {},
                                    std::size_t alignment = default_alignment) const;
  /// A block of any pool is dead once `after` has finished, which is to cover all work on it.
  Event deallocate(void* block, const std::vector<Event>& after) const;

  /// Calls `commands` at once with an in-order queue, for copies, fills or kernels that follow
  /// `after`. The queue is good only during the call. The result marks the end of that work.
  Event enqueue(const std::vector<Event>& after,
                const std::function<void(const Queue&)>& commands) const;

  /// Blocks until all commands so far are done.
  void synchronize() const;

  friend bool operator==(const OutOfOrderQueue& a, const OutOfOrderQueue& b) {
    return a.lanes_ == b.lanes_;
  }
  friend bool operator!=(const OutOfOrderQueue& a, const OutOfOrderQueue& b) { return !(a == b); }

 private:
  std::shared_ptr<detail::Lanes> lanes_;
};

}  // namespace streampool
