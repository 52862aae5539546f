#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "pool/base/call_site.hpp"
#include "pool/order/timeline.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Hears of all that a pool is asked to do, from any thread, with none of the stack's locks held. A
/// block's extent has the size that was asked for.
class Observer : public Interface {
 public:
  virtual void before_allocation() noexcept = 0;
  /// `fence` is the block's, and so of the queue that allocated it.
  virtual void on_allocated(Extent block, std::size_t alignment, Fence fence,
                            CallSiteId site) noexcept = 0;
  /// After the last try. `room` is the most that the pool could have reserved.
  virtual void on_out_of_memory(std::size_t size, Timeline& queue, std::size_t room,
                                CallSiteId site) noexcept = 0;
  /// Before the free takes effect. `users` are the other timelines that it waits for.
  virtual void on_free(Extent block, Timeline& queue,
                       std::span<Timeline* const> users) noexcept = 0;
  virtual void on_tagged(Address block, std::string_view tag) noexcept = 0;
  /// With the reserved bytes that the trim aimed at.
  virtual void on_trimmed(std::size_t reserved_bytes) noexcept = 0;
  virtual void on_limit(std::size_t limit) noexcept = 0;
  /// These two alternate, and no allocation comes between them.
  virtual void on_paused(bool keeps_contents) noexcept = 0;
  virtual void on_resumed() noexcept = 0;
  virtual void on_brought_home() noexcept = 0;
  /// After an allocation that called the driver or failed, beside which a system call costs little.
  virtual void after_slow_call() noexcept = 0;
};

}  // namespace streampool::engine
