// What a Queue and an Event point to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "src/device_state.hpp"
#include "src/raw_streams.hpp"

namespace streampool::detail {

class QueueState {
 public:
  enum class QueueKind : std::uint8_t {
    kOwned,
    kBorrowed,
    kRaw,  ///< Borrowed, with no promise to rely on.
    kFramework,
  };

  QueueState(std::shared_ptr<DeviceState> device, QueueKey key, QueueKind tie);
  QueueState(const QueueState&) = delete;
  QueueState& operator=(const QueueState&) = delete;
  ~QueueState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::QueueHandle handle() const { return key_.handle; }
  /// Null if it is raw, as the per-thread default stream is: that has one in each thread.
  [[nodiscard]] engine::Timeline* timeline() const { return timeline_; }
  /// The timeline's slot if its frees need no event, and else one that no timeline has.
  [[nodiscard]] std::size_t warm_slot() const { return warm_slot_; }

  /// Gives `call` the queue's timeline, or if it is capturing, `captured` an
  /// engine::CapturingQueue.
  template <typename Call, typename Captured>
  decltype(auto) with_timeline(Call call, Captured captured) const {
    engine::TimelineTable& timelines = device_->engine().timelines();
    if (timeline_ == nullptr) return with_raw_timeline(timelines, handle(), call, captured);
    const bool is_capturing = tie_ == QueueKind::kFramework
                                  ? can_capture_ && device_->queues().is_capturing(handle())
                                  : timelines.is_capturing(handle());
    return is_capturing ? captured({handle(), *timeline_}) : call(*timeline_);
  }

 private:
  const std::shared_ptr<DeviceState> device_;
  engine::Timeline* timeline_ = nullptr;
  std::size_t warm_slot_ = SIZE_MAX;
  const QueueKind tie_;
  /// For a framework's, which any library may capture unannounced, so that each call has to ask.
  bool can_capture_ = false;
  const QueueKey key_;
};

class EventState {
 public:
  /// Records one.
  explicit EventState(const QueueState& queue);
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
  bool is_captured_ = false;
  const engine::FenceSet history_;
  const engine::EventHandle handle_;
};

/// Throws unless a queue of `device` can wait for the event.
void check_can_wait(DeviceState& device, const EventState& event);

}  // namespace streampool::detail
