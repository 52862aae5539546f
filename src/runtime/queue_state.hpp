// What a Queue and an Event point to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "src/runtime/device_state.hpp"

namespace streampool::detail {

/// What the engine takes for a queue, for the length of one call.
struct ResolvedQueue {
  /// For a handle that promises nothing.
  static ResolvedQueue of_raw(engine::TimelineTable& timelines, engine::QueueHandle handle) {
    engine::TimelineTable::Pin pin = timelines.find_raw(handle);
    if (pin == nullptr) return {handle, timelines.whole_device(), /*is_capturing=*/true};
    engine::Timeline* const timeline = pin.release();
    return {handle, *timeline, /*is_capturing=*/false, engine::TimelineTable::Pin(timeline)};
  }

  [[nodiscard]] engine::CapturingQueue capturing() const { return {handle, timeline}; }

  engine::QueueHandle handle;
  engine::Timeline& timeline;
  bool is_capturing;
  /// Keeps a raw queue's timeline from passing to another.
  engine::TimelineTable::Pin pin;
};

class QueueState {
 public:
  enum class QueueKind : std::uint8_t {
    kOwned,
    kBorrowed,
    kRaw,  ///< Borrowed, with no promise to rely on.
    kFramework,
  };

  QueueState(std::shared_ptr<DeviceState> device, QueueKey key, QueueKind kind);
  /// The state that `key` has already, or else a new one.
  static std::shared_ptr<QueueState> share(const std::shared_ptr<DeviceState>& device,
                                           const QueueKey& key, QueueKind kind);
  QueueState(const QueueState&) = delete;
  QueueState& operator=(const QueueState&) = delete;
  ~QueueState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::QueueHandle handle() const { return key_.handle; }
  /// Null if it is raw, as the per-thread default stream is: that has one in each thread.
  [[nodiscard]] engine::Timeline* timeline() const { return timeline_; }
  /// The timeline's slot if its frees need no event, and else one that no timeline has.
  [[nodiscard]] std::size_t warm_slot() const { return warm_slot_; }

  [[nodiscard]] ResolvedQueue resolve() const {
    engine::TimelineTable& timelines = device_->engine().timelines();
    if (timeline_ == nullptr) return ResolvedQueue::of_raw(timelines, handle());
    const bool is_capturing =
        kind_ == QueueKind::kFramework
            ? can_capture_ && device_->unchecked_queues().is_capturing(handle())
            : timelines.is_capturing(handle());
    return {handle(), *timeline_, is_capturing};
  }

 private:
  const std::shared_ptr<DeviceState> device_;
  engine::Timeline* timeline_ = nullptr;
  std::size_t warm_slot_ = SIZE_MAX;
  const QueueKind kind_;
  /// For a framework's, which any library may capture unannounced, so that each call has to ask.
  bool can_capture_ = false;
  const QueueKey key_;
};

class EventState {
 public:
  /// Records one.
  EventState(std::shared_ptr<DeviceState> device, const ResolvedQueue& queue);
  /// Borrows the caller's.
  EventState(std::shared_ptr<DeviceState> device, void* native);
  EventState(const EventState&) = delete;
  EventState& operator=(const EventState&) = delete;
  ~EventState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::EventHandle handle() const { return handle_; }
  [[nodiscard]] void* native() const;
  /// Whether it marks a place in a graph, and so can never be asked about.
  [[nodiscard]] bool is_captured() const { return is_captured_; }
  /// The frees that it is known to cover.
  [[nodiscard]] const engine::FenceSet& history() const { return history_; }

 private:
  const std::shared_ptr<DeviceState> device_;
  void* const borrowed_ = nullptr;
  const bool is_captured_ = false;
  const engine::FenceSet history_;
  const engine::EventHandle handle_;
};

/// Throws unless a queue of `device` can wait for the event.
void check_can_wait(DeviceState& device, const EventState& event);

}  // namespace streampool::detail
