#include "streampool/device.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/host/host_backend.hpp"
#include "backends/sim/sim_backend.hpp"
#include "src/errors.hpp"
#include "src/state.hpp"

namespace streampool {
namespace {

using detail::DeviceState;

constexpr const char* kNoLevelZero = "this version has no Level Zero backend";

[[noreturn]] void reject_backend(Backend backend) {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("there is no backend number {}", static_cast<int>(backend)));
}

engine::Probe probe(Backend backend) {
  switch (backend) {
    case Backend::cuda:
      return cuda::probe();
    case Backend::level_zero:
      return {0, kNoLevelZero};
    case Backend::host:
      return host::probe();
    case Backend::sim:
      return sim::probe();
  }
  reject_backend(backend);
}

std::unique_ptr<engine::Backend> open(Backend backend, int ordinal) {
  switch (backend) {
    case Backend::cuda:
      return cuda::open(ordinal);
    case Backend::level_zero:
      throw Error(ErrorCode::unavailable, kNoLevelZero);
    case Backend::host:
      return host::open(ordinal);
    case Backend::sim:
      return sim::open(ordinal);
  }
  reject_backend(backend);
}

/// One state for each device and each caller's context, so that all users share its default pool.
class Registry {
 public:
  static Registry& instance() {
    // Never destroyed: by then the driver may have gone, and other threads may still allocate.
    static auto* const registry = new Registry;
    return *registry;
  }

  std::shared_ptr<DeviceState> device(Backend backend, int ordinal) {
    const std::lock_guard lock(mutex_);
    const std::pair key(backend, ordinal);
    if (const auto known = devices_.find(key); known != devices_.end()) return known->second;
    std::unique_ptr<engine::Backend> opened = open(backend, ordinal);
    // The primary context may have been wrapped first. It is the same device all the same.
    if (std::shared_ptr<DeviceState> wrapped = contexts_[opened->native_context()].lock()) {
      primary_context_holders_.push_back(std::move(opened));
      return devices_[key] = std::move(wrapped);
    }
    return devices_[key] = std::make_shared<DeviceState>(backend, std::move(opened));
  }

  std::shared_ptr<DeviceState> cuda_context(void* context) {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, device] : devices_) {
      if (key.first == Backend::cuda && device->engine().backend().native_context() == context) {
        return device;
      }
    }
    std::erase_if(contexts_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<DeviceState> device = contexts_[context].lock();
    if (device == nullptr) {
      contexts_[context] = device =
          std::make_shared<DeviceState>(Backend::cuda, cuda::wrap(context));
    }
    return device;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<Backend, int>, std::shared_ptr<DeviceState>> devices_;
  std::map<void*, std::weak_ptr<DeviceState>> contexts_;
  std::vector<std::unique_ptr<engine::Backend>> primary_context_holders_;
};

}  // namespace

std::string_view to_string(Backend backend) {
  switch (backend) {
    case Backend::cuda:
      return "cuda";
    case Backend::level_zero:
      return "level_zero";
    case Backend::host:
      return "host";
    case Backend::sim:
      return "sim";
  }
  reject_backend(backend);
}

BackendInfo backend_info(Backend backend) {
  engine::Probe found = detail::publicly([&] { return probe(backend); });
  return {found.device_count, std::move(found.detail)};
}

Device::Device(Backend backend, int ordinal)
    : state_(detail::publicly([&] { return Registry::instance().device(backend, ordinal); })) {}

Device Device::wrap(Backend backend, void* native_context) {
  if (backend != Backend::cuda) {
    throw Error(ErrorCode::unsupported,
                fmt::format("the {} backend has no contexts to wrap", to_string(backend)));
  }
  return Device(
      detail::publicly([&] { return Registry::instance().cuda_context(native_context); }));
}

Backend Device::backend() const noexcept { return state_->kind(); }

int Device::ordinal() const { return state_->engine().backend().ordinal(); }

std::string Device::name() const {
  return detail::publicly([&] { return state_->engine().backend().name(); });
}

void* Device::native() const { return state_->engine().backend().native_context(); }

MemoryInfo Device::memory_info() const {
  const engine::MemoryInfo info =
      detail::publicly([&] { return state_->engine().backend().memory().info(); });
  return {info.free_bytes, info.total_bytes};
}

Pool Device::default_pool() const {
  return detail::Access::handle<Pool>(detail::publicly(
      [&] { return std::make_shared<detail::PoolState>(state_, state_->default_pool(), true); }));
}

}  // namespace streampool
