#include "src/runtime/device_registry.hpp"

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "backends/custom/custom_backend.hpp"
#include "backends/sim/sim_backend.hpp"
#include "pool/base/ticker.hpp"
#include "src/base/errors.hpp"
#include "src/config/sources.hpp"
#include "src/runtime/pool_manager.hpp"

namespace streampool::detail {
namespace {

std::unique_ptr<engine::Backend> open_backend(const BackendTraits& traits, int ordinal) {
  const std::optional<std::size_t> bytes =
      traits.is_simulated ? config::read_simulated_memory() : std::nullopt;
  return bytes ? sim::open_as({.memory_bytes = *bytes}, ordinal) : traits.open(ordinal);
}

class Registry {
 public:
  static Registry& instance() { return engine::one_per_process<Registry>(); }

  std::shared_ptr<DeviceState> open(Backend backend, int ordinal) {
    const engine::LockGuard lock(mutex_);
    const std::pair key(backend, ordinal);
    if (const auto known = by_ordinal_.find(key); known != by_ordinal_.end()) return known->second;
    const BackendTraits& traits = traits_of(backend);
    Drivers::claim(backend);
    std::shared_ptr<DeviceState> device = add(backend, open_backend(traits, ordinal));
    return by_ordinal_[key] = std::move(device);
  }

  std::shared_ptr<DeviceState> wrap(Backend backend, std::unique_ptr<engine::Backend> wrapped) {
    const engine::LockGuard lock(mutex_);
    return add(backend, std::move(wrapped));
  }

 private:
  std::shared_ptr<DeviceState> add(Backend backend, std::unique_ptr<engine::Backend> opened)
      SP_REQUIRES(mutex_) {
    // Its driver has registered its exit handlers by now, maybe after another backend's tickers.
    if (opened_.insert(backend).second) engine::Ticker::stop_all_first_at_exit();
    std::erase_if(families_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<DeviceFamily>& known = families_[opened->family()];
    std::shared_ptr<DeviceFamily> family = known.lock();
    if (family == nullptr) known = family = DeviceFamily::open(backend);
    return family->add(std::move(opened)).share();
  }

  engine::Mutex mutex_;
  std::set<Backend> opened_ SP_GUARDED_BY(mutex_);
  std::map<std::pair<Backend, int>, std::shared_ptr<DeviceState>> by_ordinal_ SP_GUARDED_BY(mutex_);
  std::map<const void*, std::weak_ptr<DeviceFamily>> families_ SP_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<DeviceFamily> DeviceFamily::open(Backend kind) {
  auto alive = std::make_shared<DeviceFamily>(kind);
  // The deleter outlasts its call, for as long as `open_` does, so it has to reset `alive` itself.
  std::shared_ptr<DeviceFamily> family(alive.get(), [alive](DeviceFamily* closed) mutable {
    if (closed->engine().is_inherited()) return;
    logging_failure("dropping a device", [&] { PoolManager::instance().close_all(*closed); });
    logging_failure("dropping a device's imports", [&] { closed->imports().release_all(); });
    alive.reset();
  });
  family->open_ = family;
  return family;
}

DeviceFamily::~DeviceFamily() {
  while (!devices_.empty()) devices_.pop_back();  // Sub-devices go before their parents.
}

DeviceState& DeviceFamily::add(std::unique_ptr<engine::Backend> backend) {
  const engine::LockGuard lock(mutex_);
  return add(std::move(backend), nullptr);
}

DeviceState& DeviceFamily::add(std::unique_ptr<engine::Backend> backend, DeviceState* parent) {
  const std::uintptr_t memory = backend->memory_id();
  DeviceState* const home = parent != nullptr && parent->backend().memory_id() == memory
                                ? &parent->memory_home()
                                : nullptr;
  for (const std::unique_ptr<DeviceState>& known : devices_) {
    if (home == nullptr && known->backend().memory_id() == memory) return *known;
  }
  auto device = std::make_unique<DeviceState>(*this, std::move(backend), home);
  devices_.reserve(devices_.size() + 1);  // So that nothing fails once it is a member.
  add_member(device->engine());
  return *devices_.emplace_back(std::move(device));
}

std::vector<DeviceState*> DeviceFamily::sub_devices(DeviceState& parent) {
  engine::Backend& backend = parent.backend();
  auto& family = static_cast<DeviceFamily&>(parent.family());
  const engine::LockGuard lock(family.mutex_);
  std::vector<DeviceState*>& known = family.sub_devices_[&parent];
  for (auto index = static_cast<int>(known.size()); index < backend.sub_device_count(); ++index) {
    known.push_back(&family.add(backend.open_sub_device(index), &parent));
  }
  return known;
}

engine::Probe probe(Backend backend) {
  const BackendTraits& traits = traits_of(backend);
  try {
    Drivers::claim(backend);
  } catch (const Error& refusal) {
    return {.detail = refusal.what()};
  }
  return traits.probe();
}

std::shared_ptr<DeviceState> open_device(Backend backend, int ordinal) {
  return Registry::instance().open(backend, ordinal);
}

std::shared_ptr<DeviceState> wrap_device(Backend backend, void* context, void* device) {
  const BackendTraits& traits = traits_of(backend);
  if (traits.wrap == nullptr)
    reject_unsupported("the {} backend has no contexts to wrap", traits.name);
  Drivers::claim(backend);
  const std::optional<int> ordinal = traits.ordinal_of_handles != nullptr
                                         ? traits.ordinal_of_handles(context, device)
                                         : std::nullopt;
  return ordinal ? open_device(backend, *ordinal)
                 : Registry::instance().wrap(backend, traits.wrap(context, device));
}

std::shared_ptr<DeviceState> make_custom_device(const streampool_backend_ops_t& ops, void* state) {
  auto backend = std::make_unique<custom::CustomBackend>(ops, state);
  auto device = Registry::instance().wrap(Backend::custom, std::move(backend));
  static_cast<custom::CustomBackend&>(device->backend()).callbacks().take_state();
  return device;
}

std::shared_ptr<DeviceState> make_simulated_device(std::size_t memory_bytes) {
  Drivers::claim(Backend::sim);
  return Registry::instance().wrap(
      Backend::sim, std::make_unique<sim::Device>(sim::Hardware{.memory_bytes = memory_bytes}));
}

}  // namespace streampool::detail
