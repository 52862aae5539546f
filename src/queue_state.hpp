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
  QueueState(std::shared_ptr<DeviceState> device, engine::QueueHandle handle, bool is_owned);
  QueueState(const QueueState&) = delete;
  QueueState& operator=(const QueueState&) = delete;
  ~QueueState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::QueueHandle handle() const { return handle_; }
  /// Null for the per-thread default stream, which has one in each thread.
  [[nodiscard]] engine::Timeline* timeline() const { return timeline_; }
  /// The timeline's, or one that no timeline has.
  [[nodiscard]] std::size_t slot() const { return slot_; }

  template <typename Call>
  decltype(auto) with_timeline(Call call) const {
    return timeline_ != nullptr ? call(*timeline_)
                                : with_raw_timeline(device_->engine().timelines(), handle_, call);
  }

 private:
  const std::shared_ptr<DeviceState> device_;
  const engine::QueueHandle handle_;
  const bool is_owned_;
  engine::Timeline* timeline_ = nullptr;
  std::size_t slot_ = SIZE_MAX;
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
  /// The frees that it is known to cover.
  [[nodiscard]] const engine::StampSet& history() const { return history_; }

 private:
  const std::shared_ptr<DeviceState> device_;
  void* const borrowed_ = nullptr;
  const engine::StampSet history_;
  const engine::EventHandle handle_;
};

/// Throws unless a queue of `device` can wait for the event.
void check_can_wait(DeviceState& device, const EventState& event);

}  // namespace streampool::detail
