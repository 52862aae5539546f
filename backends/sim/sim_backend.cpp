#include "backends/sim/sim_backend.hpp"

#include <fmt/core.h>

namespace streampool::sim {
namespace {

constexpr int kDeviceCount = 2;

std::shared_ptr<Family> open_family() {
  struct Current {
    Mutex mutex;
    std::weak_ptr<Family> family SP_GUARDED_BY(mutex);
  };
  static auto* const current = new Current;  // Never destroyed: static objects may open devices.
  const LockGuard lock(current->mutex);
  std::shared_ptr<Family> family = current->family.lock();
  if (family == nullptr) current->family = family = std::make_shared<Family>();
  return family;
}

}  // namespace

std::string Device::name() {
  std::string name = "Simulated device";
  if (id_.tile != DeviceId::kWhole) name += fmt::format(", tile {}", id_.tile);
  if (id_.slice != DeviceId::kWhole) name += fmt::format(", slice {}", id_.slice);
  return name;
}

std::unique_ptr<engine::Backend> Device::open_sub_device(int index) {
  if (index < 0 || index >= sub_device_count()) {
    throw_invalid("there is no sub-device {}: there are {}", index, sub_device_count());
  }
  const DeviceId part = id_.part(index);
  Hardware hardware = hardware_;
  if (part.memory_id() != memory_id()) hardware.memory_bytes /= DeviceId::kPartCount;
  return std::make_unique<Device>(family_, part, hardware);
}

engine::Capabilities Device::capabilities(Reach reach) {
  const bool is_shared = reach == Reach::kOwnShared || reach == Reach::kOthersShared;
  const bool has = is_shared ? hardware_.has_shared_memory : reach != Reach::kSystem;
  return {.access = has, .atomic = has, .concurrent = has, .concurrent_atomic = has};
}

bool Device::can_access_peer(engine::Backend& owner) {
  return hardware_.can_access_peers && owner.family() == family() &&
         owner.memory_id() != memory_id();
}

void Device::set_peer_access(engine::Backend& owner, bool is_enabled) {
  require(can_access_peer(owner), "the device is not a peer that this one can access");
  memory_.set_peer_access(id_, dynamic_cast<Device&>(owner).id_, is_enabled);
}

bool Device::can_reach(Address address) {
  const std::optional mapping = AddressSpace::instance().mapping_at(address);
  return mapping && memory_.access_to(*mapping) != Access::kNone;
}

engine::Probe probe() { return {kDeviceCount, "simulated: addresses without bytes"}; }

std::unique_ptr<engine::Backend> open(int ordinal) { return open_as({}, ordinal); }

std::unique_ptr<engine::Backend> open_as(const Hardware& hardware, int ordinal) {
  if (ordinal < 0 || ordinal >= kDeviceCount) {
    throw_invalid("there is no simulated device {}: there are {}", ordinal, kDeviceCount);
  }
  return std::make_unique<Device>(hardware, ordinal, open_family());
}

}  // namespace streampool::sim
