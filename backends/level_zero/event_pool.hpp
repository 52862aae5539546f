#pragma once

#include <memory>
#include <type_traits>
#include <vector>

#include "backends/level_zero/health.hpp"
#include "backends/level_zero/loader.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// A pool's event goes back to it with the last reference. So whatever will signal the event or
/// wait for it holds one until it has run.
using Event = std::shared_ptr<std::remove_pointer_t<ze_event_handle_t>>;

/// Events that the host and every device of a context see. It grows, and never shrinks.
class EventPool {
 public:
  EventPool(ze_context_handle_t context, Health& health) : context_(context), health_(health) {}
  EventPool(const EventPool&) = delete;
  EventPool& operator=(const EventPool&) = delete;
  ~EventPool();

  /// An event that is not signalled.
  Event take();
  /// From the host. The event is not reset or destroyed before the driver's call has returned.
  void signal(ze_event_handle_t event) noexcept;
  /// Blocks until the event is signalled, and throws once that can no longer happen.
  void await(ze_event_handle_t event);
  /// Like `is_signalled`, for a caller who will ask until it is so.
  [[nodiscard]] bool poll(ze_event_handle_t event);

  [[nodiscard]] Health& health() const { return health_; }

 private:
  ze_event_handle_t reuse_or_create();
  ze_event_handle_t create() SP_REQUIRES(mutex_);

  ze_context_handle_t context_;
  Health& health_;
  Mutex mutex_;
  std::vector<ze_event_pool_handle_t> pools_ SP_GUARDED_BY(mutex_);
  std::size_t created_ SP_GUARDED_BY(mutex_) = 0;
  /// Has room for all that were created.
  std::vector<ze_event_handle_t> unused_ SP_GUARDED_BY(mutex_);
};

bool is_signalled(ze_event_handle_t event);

}  // namespace streampool::level_zero
