#include "streampool/device.hpp"

#include <fmt/core.h>

#include <utility>

#include "src/access.hpp"
#include "src/device_registry.hpp"
#include "src/errors.hpp"
#include "src/pool_manager.hpp"
#include "src/pool_state.hpp"
#include "streampool/pool.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::DeviceState;
using detail::translate_errors;

engine::Reach to_engine(MemoryScope scope) {
  switch (scope) {
    case MemoryScope::host:
      return engine::Reach::kHost;
    case MemoryScope::device:
      return engine::Reach::kDevice;
    case MemoryScope::single_shared:
      return engine::Reach::kOwnShared;
    case MemoryScope::cross_shared:
      return engine::Reach::kOthersShared;
    case MemoryScope::system:
      return engine::Reach::kSystem;
  }
  detail::reject_enum("memory scope", static_cast<int>(scope));
}

DeviceState& memory_home(const Device& device) { return Access::state(device)->memory_home(); }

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
    case Backend::custom:
      return "custom";
  }
  detail::reject_enum("backend", static_cast<int>(backend));
}

BackendInfo backend_info(Backend backend) {
  engine::Probe found = translate_errors([&] { return detail::probe(backend); });
  return {found.device_count, std::move(found.detail)};
}

Device::Device(Backend backend, int ordinal)
    : state_(translate_errors([&] { return detail::open_device(backend, ordinal); })) {}

Device Device::wrap(Backend backend, void* native_context, void* native_device) {
  return Device(translate_errors(
      [&] { return detail::wrap_device(backend, native_context, native_device); }));
}

Device Device::custom(const streampool_backend_ops_t& ops, void* state) {
  return Device(translate_errors([&] { return detail::make_custom_device(ops, state); }));
}

Backend Device::backend() const noexcept { return state_->kind(); }

int Device::ordinal() const { return state_->unchecked_backend().ordinal(); }

std::string Device::name() const {
  return translate_errors([&] { return state_->backend().name(); });
}

void* Device::native() const { return state_->unchecked_backend().native_context(); }

void* Device::native_device() const { return state_->unchecked_backend().native_device(); }

std::vector<Device> Device::sub_devices() const {
  std::vector<Device> devices;
  for (DeviceState* device : translate_errors([&] { return state_->sub_devices(); })) {
    devices.push_back(Device(device->share()));
  }
  return devices;
}

MemoryInfo Device::memory_info() const {
  const engine::MemoryInfo info =
      translate_errors([&] { return state_->memory_home().backend().memory().info(); });
  return {info.free_bytes, info.total_bytes};
}

void Device::synchronize() const {
  translate_errors([&] {
    state_->engine().timelines().synchronize();
    detail::PoolManager::instance().release_excess(*state_);
  });
}

bool Device::supports(MemoryKind kind) const {
  return translate_errors(
      [&] { return state_->backend().memory_of(detail::to_engine(kind)) != nullptr; });
}

MemoryCapabilities Device::capabilities(MemoryScope scope) const {
  const auto [access, atomic, concurrent, concurrent_atomic] =
      translate_errors([&] { return state_->backend().capabilities(to_engine(scope)); });
  return {access, atomic, concurrent, concurrent_atomic};
}

Pool Device::default_pool(MemoryKind kind) const {
  return Access::handle<Pool>(translate_errors(
      [&] { return detail::make_state<detail::PoolState>(state_->default_pool(kind)); }));
}

bool Device::can_access_peer(const Device& owner) const {
  DeviceState& own = memory_home(*this);
  DeviceState& theirs = memory_home(owner);
  // Access to mapped memory is granted through the peer's own calls for pages.
  const bool reaches_pages =
      own.backend().pages() != nullptr || theirs.backend().pages() == nullptr;
  return &own != &theirs && &own.family() == &theirs.family() && reaches_pages &&
         translate_errors([&] { return own.backend().can_access_peer(theirs.backend()); });
}

void Device::enable_peer_access(const Device& owner) const {
  DeviceState& own = memory_home(*this);
  DeviceState& theirs = memory_home(owner);
  translate_errors([&] {
    if (&own == &theirs) {
      detail::reject_argument(fmt::format("{} is not its own peer", own.label()));
    }
    if (!can_access_peer(owner)) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("{} cannot have peer access to {}", own.label(), theirs.label()));
    }
    if (!theirs.engine().add_peer(own.engine())) {
      throw OutOfMemory("out of memory: the driver has no room for the peer's page tables");
    }
  });
}

void Device::disable_peer_access(const Device& owner) const {
  DeviceState& own = memory_home(*this);
  DeviceState& theirs = memory_home(owner);
  translate_errors([&] {
    if (!theirs.engine().has_peer(own.engine())) {
      detail::reject_argument(
          fmt::format("{} has no peer access to {} to disable", own.label(), theirs.label()));
    }
    theirs.engine().remove_peer(own.engine());
  });
}

}  // namespace streampool
