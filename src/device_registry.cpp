#include "src/device_registry.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/custom/custom_backend.hpp"
#include "backends/host/host_backend.hpp"
#include "backends/level_zero/level_zero_backend.hpp"
#include "backends/sim/sim_backend.hpp"
#include "pool/base/ticker.hpp"
#include "src/errors.hpp"

namespace streampool::detail {
namespace {

struct Entrances {
  engine::Probe (*probe)();
  std::unique_ptr<engine::Backend> (*open)(int ordinal);
};

engine::Probe probe_custom() {
  return {.detail = "a custom device is made from a program's own callbacks"};
}

std::unique_ptr<engine::Backend> open_custom(int /*ordinal*/) {
  reject_argument(probe_custom().detail + ", not opened by number");
}

Entrances entrances_of(Backend backend) {
  switch (backend) {
    case Backend::cuda:
      return {cuda::probe, cuda::open};
    case Backend::level_zero:
      return {level_zero::probe, level_zero::open};
    case Backend::host:
      return {host::probe, host::open};
    case Backend::sim:
      return {sim::probe, sim::open};
    case Backend::custom:
      return {probe_custom, open_custom};
  }
  reject_enum("backend", static_cast<int>(backend));
}

class Registry {
 public:
  static Registry& instance() { return engine::one_per_process<Registry>(); }

  std::shared_ptr<DeviceState> open(Backend backend, int ordinal) {
    const std::lock_guard lock(mutex_);
    const std::pair key(backend, ordinal);
    if (const auto known = lasting_.find(key); known != lasting_.end()) return known->second;
    const Entrances entrances = entrances_of(backend);
    Drivers::claim(backend);
    std::shared_ptr<DeviceState> device = add(backend, entrances.open(ordinal));
    return lasting_[key] = std::move(device);
  }

  std::shared_ptr<DeviceState> wrap(Backend backend, std::unique_ptr<engine::Backend> wrapped) {
    const std::lock_guard lock(mutex_);
    return add(backend, std::move(wrapped));
  }

 private:
  std::shared_ptr<DeviceState> add(Backend backend, std::unique_ptr<engine::Backend> opened) {
    // Its driver has registered its exit handlers by now, maybe after another backend's tickers.
    if (opened_.insert(backend).second) engine::Ticker::stop_all_first_at_exit();
    std::erase_if(families_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<FamilyState>& known = families_[opened->family()];
    std::shared_ptr<FamilyState> family = known.lock();
    if (family == nullptr) known = family = FamilyState::open(backend);
    return family->add(std::move(opened), nullptr).share();
  }

  std::mutex mutex_;
  std::set<Backend> opened_;
  std::map<std::pair<Backend, int>, std::shared_ptr<DeviceState>> lasting_;
  std::map<const void*, std::weak_ptr<FamilyState>> families_;
};

}  // namespace

engine::Probe probe(Backend backend) {
  const Entrances entrances = entrances_of(backend);
  try {
    Drivers::claim(backend);
  } catch (const Error& refusal) {
    return {.detail = refusal.what()};
  }
  return entrances.probe();
}

std::shared_ptr<DeviceState> open_device(Backend backend, int ordinal) {
  return Registry::instance().open(backend, ordinal);
}

std::shared_ptr<DeviceState> wrap_device(Backend backend, void* context, void* device) {
  if (backend == Backend::level_zero) {
    Drivers::claim(backend);
    return Registry::instance().wrap(backend, level_zero::wrap(context, device));
  }
  if (backend != Backend::cuda) {
    throw Error(ErrorCode::unsupported,
                fmt::format("the {} backend has no contexts to wrap", to_string(backend)));
  }
  if (device != nullptr) reject_argument("a CUDA context has its own device: give none");
  Drivers::claim(backend);
  const std::optional<int> ordinal =
      context != nullptr ? cuda::primary_ordinal(context) : std::nullopt;
  return ordinal ? open_device(backend, *ordinal)
                 : Registry::instance().wrap(backend, cuda::wrap(context));
}

std::shared_ptr<DeviceState> make_custom_device(const streampool_backend_ops_t& ops, void* state) {
  auto backend = std::make_unique<custom::CustomBackend>(ops, state);
  custom::Callbacks& callbacks = backend->callbacks();
  auto device = Registry::instance().wrap(Backend::custom, std::move(backend));
  callbacks.take_state();
  return device;
}

}  // namespace streampool::detail
