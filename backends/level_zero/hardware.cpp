#include "backends/level_zero/hardware.hpp"

#include <memory>

namespace streampool::level_zero {
namespace {

/// The size of the memory with ordinal 0, which allocations come from.
std::size_t memory_size(ze_device_handle_t device) {
  const auto memories = enumerate(
      ze().get_memories,
      ze_device_memory_properties_t{.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES}, device);
  // An integrated device may list none.
  return memories.empty() ? Ledger::of_host().info().total_bytes : memories.front().totalSize;
}

std::optional<ComputeGroup> find_compute_group(ze_device_handle_t device) {
  const auto groups = enumerate(ze().get_queue_groups,
                                ze_command_queue_group_properties_t{
                                    .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES},
                                device);
  for (std::uint32_t ordinal = 0; ordinal < groups.size(); ++ordinal) {
    const ze_command_queue_group_properties_t& group = groups[ordinal];
    if ((group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0) {
      return ComputeGroup{ordinal, group.numQueues, group.maxMemoryFillPatternSize};
    }
  }
  return std::nullopt;
}

const Device* find_among(const std::list<Device>& devices, ze_device_handle_t handle) {
  for (const Device& device : devices) {
    if (device.handle == handle) return &device;
    if (const Device* part = find_among(device.sub_devices, handle)) return part;
  }
  return nullptr;
}

std::unique_ptr<Hardware> discover() {
  auto hardware = std::make_unique<Hardware>();
  for (ze_driver_handle_t handle : enumerate(ze().get_drivers, ze_driver_handle_t{})) {
    const Driver& driver = hardware->drivers.emplace_back(handle);
    for (ze_device_handle_t root : enumerate(ze().get_devices, ze_device_handle_t{}, handle)) {
      hardware->roots.emplace_back(driver, root, static_cast<int>(hardware->roots.size()));
    }
  }
  return hardware;
}

}  // namespace

Device::Device(const Driver& driver, ze_device_handle_t handle, int ordinal, Ledger* whole,
               std::size_t parts)
    : driver(driver),
      handle(handle),
      ordinal(ordinal),
      compute(find_compute_group(handle)),
      ledger(memory_size(handle), whole, parts) {
  ze_device_properties_t properties{.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
  ze().get_device_properties(handle, &properties);
  name = properties.name;
  allocation_cap = properties.maxMemAllocSize;

  access.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES;
  ze().get_memory_access(handle, &access);

  const auto handles = enumerate(ze().get_sub_devices, ze_device_handle_t{}, handle);
  for (ze_device_handle_t part : handles) {
    sub_devices.emplace_back(driver, part, ordinal, &ledger, handles.size());
  }
}

const Hardware& Hardware::get() {
  // Never destroyed, so static destructors may still use it.
  static const Hardware* const hardware = discover().release();
  return *hardware;
}

const Device* Hardware::find(ze_device_handle_t handle) const { return find_among(roots, handle); }

}  // namespace streampool::level_zero
