// What the public handles point to.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "pool/device.hpp"
#include "src/raw_streams.hpp"
#include "streampool/device.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool::detail {

class DeviceState {
 public:
  DeviceState(Backend kind, std::unique_ptr<engine::Backend> backend)
      : kind_(kind), engine_(std::move(backend)) {}
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  [[nodiscard]] Backend kind() const { return kind_; }
  engine::Device& engine() { return engine_; }
  engine::QueueProvider& queues() { return engine_.backend().queues(); }

  /// `knobs` override STREAMPOOL_CONF.
  engine::Pool& open_pool(std::string_view knobs, std::shared_ptr<engine::Budget> budget);
  /// Made on first use, and kept for as long as the device.
  engine::Pool& default_pool();

  /// All wraps of one native queue share a state, and so a cache. `make` is called if none lives.
  template <typename Make>
  std::shared_ptr<QueueState> share_queue(engine::QueueHandle queue, Make make) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<QueueState>& known = queue_states_[queue];
    std::shared_ptr<QueueState> state = known.lock();
    if (state == nullptr) known = state = make();
    return state;
  }
  void forget_queue(engine::QueueHandle queue);

 private:
  const Backend kind_;
  engine::Device engine_;

  std::recursive_mutex mutex_;
  engine::Pool* default_pool_ = nullptr;
  std::map<engine::QueueHandle, std::weak_ptr<QueueState>> queue_states_;
};

class QueueState {
 public:
  QueueState(std::shared_ptr<DeviceState> device, engine::QueueHandle handle, bool is_owned);
  QueueState(const QueueState&) = delete;
  QueueState& operator=(const QueueState&) = delete;
  ~QueueState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::QueueHandle handle() const { return handle_; }

  template <typename Call>
  decltype(auto) with_timeline(Call call) const {
    return timeline_ != nullptr ? call(*timeline_)
                                : with_raw_timeline(device_->engine().timelines(), handle_, call);
  }

 private:
  const std::shared_ptr<DeviceState> device_;
  const engine::QueueHandle handle_;
  const bool is_owned_;
  /// Null for the per-thread default stream, which has one in each thread.
  engine::Timeline* const timeline_;
};

class BudgetState : public engine::Budget {
 public:
  using engine::Budget::Budget;
};

class PoolState {
 public:
  PoolState(std::shared_ptr<DeviceState> device, engine::Pool& engine, bool is_default)
      : device_(std::move(device)), engine_(engine), is_default_(is_default) {}
  PoolState(const PoolState&) = delete;
  PoolState& operator=(const PoolState&) = delete;
  ~PoolState();

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return device_; }
  [[nodiscard]] engine::Pool& engine() const { return engine_; }

 private:
  const std::shared_ptr<DeviceState> device_;
  engine::Pool& engine_;
  const bool is_default_;
};

/// The library's way between handles and states.
struct Access {
  template <typename Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }

  template <typename Handle, typename State>
  static Handle handle(std::shared_ptr<State> state) {
    return Handle(std::move(state));
  }
};

[[noreturn]] void reject_other_device();

}  // namespace streampool::detail
