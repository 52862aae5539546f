#include "src/state.hpp"

#include <string>

#include "src/config.hpp"
#include "src/errors.hpp"

namespace streampool::detail {

DeviceState::~DeviceState() {
  logging_failure("dropping a device", [&] {
    if (default_pool_ != nullptr) engine_.close_pool(*default_pool_);
    engine_.await_closed_pools();
  });
}

engine::Pool& DeviceState::open_pool(std::string_view knobs,
                                     std::shared_ptr<engine::Budget> budget) {
  const engine::Settings settings = parse_config(knobs, environment_config()).pool;
  if (engine::round_up(settings.initial_size, engine::kMinPage) > settings.limit) {
    throw Error(ErrorCode::invalid_argument, "initial_size, in whole 2 MiB pages, is above limit");
  }
  engine::Pool* const pool = engine_.open_pool(settings, std::move(budget));
  if (pool == nullptr) {
    throw OutOfMemory("out of memory: cannot reserve the initial_size of " +
                      std::to_string(settings.initial_size) + " bytes");
  }
  return *pool;
}

engine::Pool& DeviceState::default_pool() {
  const std::lock_guard lock(mutex_);
  if (default_pool_ == nullptr) default_pool_ = &open_pool({}, nullptr);
  return *default_pool_;
}

void DeviceState::forget_queue(engine::QueueHandle queue) {
  const std::lock_guard lock(mutex_);
  const auto known = queue_states_.find(queue);
  if (known != queue_states_.end() && known->second.expired()) queue_states_.erase(known);
}

QueueState::QueueState(std::shared_ptr<DeviceState> device, engine::QueueHandle handle,
                       bool is_owned)
    : device_(std::move(device)),
      handle_(handle),
      is_owned_(is_owned),
      timeline_(device_->queues().is_per_thread(handle)
                    ? nullptr
                    : &device_->engine().timelines().promise(handle)) {}

QueueState::~QueueState() {
  logging_failure("dropping a queue", [&] {
    device_->forget_queue(handle_);
    if (timeline_ != nullptr) device_->engine().timelines().withdraw(*timeline_, is_owned_);
  });
  if (is_owned_) {
    logging_failure("destroying a queue", [&] { device_->queues().destroy_queue(handle_); });
  }
}

PoolState::~PoolState() {
  if (!is_default_) {
    logging_failure("dropping a pool", [&] { device_->engine().close_pool(engine_); });
  }
}

void reject_other_device() {
  throw Error(ErrorCode::invalid_argument, "the queue belongs to another device or context");
}

}  // namespace streampool::detail
