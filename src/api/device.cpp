#include "streampool/device.hpp"

#include <array>
#include <utility>

#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/device_registry.hpp"
#include "src/runtime/pool_manager.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/pool.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::DeviceState;
using detail::translate_errors;

engine::Reach to_engine(MemoryScope scope) {
  using enum engine::Reach;
  return detail::row_for("memory scope", scope,
                         std::array{kHost, kDevice, kOwnShared, kOthersShared, kSystem});
}

DeviceState& memory_home(const Device& device) { return Access::state(device)->memory_home(); }

}  // namespace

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
  for (DeviceState* device :
       translate_errors([&] { return detail::DeviceFamily::sub_devices(*state_); })) {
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
  return Access::handle<Pool>(translate_errors([&] {
    return detail::make_state<detail::PoolState>(detail::PoolManager::default_pool(*state_, kind));
  }));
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
    if (&own == &theirs) detail::reject_argument("{} is not its own peer", own.label());
    if (!can_access_peer(owner)) {
      detail::reject_unsupported("{} cannot have peer access to {}", own.label(), theirs.label());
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
      detail::reject_argument("{} has no peer access to {} to disable", own.label(),
                              theirs.label());
    }
    theirs.engine().remove_peer(own.engine());
  });
}

}  // namespace streampool
