#pragma once

#include <memory>
#include <utility>

#include "streampool/device.hpp"
#include "streampool/export.h"

namespace streampool {

namespace detail {
class EventState;
}

/// A shared handle to a point in a queue's work, from Queue::record. It never stands for another.
/// Any number of threads may use one.
class STREAMPOOL_API Event {
 public:
  /// The caller's own CUevent or ze_event_handle_t. It must outlive the result and the work that
  /// waits for it, and be neither recorded again nor reset meanwhile.
  static Event wrap(const Device& device, void* native_event);

  Event(const Event&) = default;  // No move: a handle is never empty.
  Event& operator=(const Event&) = default;

  [[nodiscard]] Device device() const;
  /// For the driver's own calls to wait on. On Level Zero, keep the Event
  /// until the work that waits on it has run.
  [[nodiscard]] void* native() const;

  /// It does not block. Once it is true, pools may reuse what was freed before the event.
  [[nodiscard]] bool is_finished() const;
  /// Blocks until it is finished.
  void synchronize() const;

  friend bool operator==(const Event& a, const Event& b) { return a.state_ == b.state_; }
  friend bool operator!=(const Event& a, const Event& b) { return !(a == b); }

 private:
  friend detail::Access;
  explicit Event(std::shared_ptr<detail::EventState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::EventState> state_;
};

}  // namespace streampool
