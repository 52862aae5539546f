#include "test/level_zero/driver/devices.hpp"

#include <cstdio>
#include <limits>

#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

constexpr std::uint32_t kQueueGroups = 2;

template <typename Predicate>
void list_devices(std::uint32_t* count, ze_device_handle_t* handles, Predicate is_listed) {
  std::vector<ze_device_handle_t> listed;
  for (const auto& [handle, device] : state().devices) {
    if (is_listed(device)) listed.push_back(handle);
  }
  enumerate(listed.size(), count, handles, [&](auto& handle, auto i) { handle = listed[i]; });
}

/// Zeroes all that the driver is to write.
template <typename Properties>
Properties& cleared(Properties* properties, ze_structure_type_t type) {
  return *properties = {.stype = type, .pNext = typed(properties, type).pNext};
}

void get_devices(ze_driver_handle_t driver, std::uint32_t* count, ze_device_handle_t* handles) {
  check_driver(driver);
  list_devices(count, handles, [](const Device& device) { return device.is_root(); });
}

void get_sub_devices(ze_device_handle_t handle, std::uint32_t* count, ze_device_handle_t* handles) {
  const Device& parent = state().devices.get(handle);
  list_devices(count, handles, [&](const Device& device) {
    return &device != &parent && device.is_among(parent.tiles);
  });
}

void get_properties(ze_device_handle_t handle, ze_device_properties_t* result) {
  const Device& device = state().devices.get(handle);
  const bool is_1_2 = not_null(result)->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
  auto& properties = cleared(result, is_1_2 ? result->stype : ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  properties.type = ZE_DEVICE_TYPE_GPU;
  properties.vendorId = 0x8086;
  if (!device.is_root()) {
    properties.flags = ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE;
    while (!device.tiles[device.root * kTilesPerRoot + properties.subdeviceId]) {
      ++properties.subdeviceId;
    }
  }
  properties.maxMemAllocSize = largest_allocation(device.root);
  properties.uuid.id[0] = static_cast<std::uint8_t>(device.tiles.to_ulong());
  std::snprintf(properties.name, sizeof properties.name, "Level Zero test device %zu", device.root);
}

void get_queue_groups(ze_device_handle_t handle, std::uint32_t* count,
                      ze_command_queue_group_properties_t* groups) {
  state().devices.get(handle);
  enumerate(kQueueGroups, count, groups, [](auto& result, std::uint32_t ordinal) {
    auto& properties = cleared(&result, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
    const QueueGroup group = queue_group(ordinal);
    properties.flags = group.flags;
    properties.numQueues = group.engines;
    properties.maxMemoryFillPatternSize = group.longest_pattern;
  });
}

void get_memories(ze_device_handle_t handle, std::uint32_t* count,
                  ze_device_memory_properties_t* memories) {
  const Device& device = state().devices.get(handle);
  enumerate(1, count, memories, [&](auto& result, auto) {
    auto& properties = cleared(&result, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    properties.totalSize = device.total_bytes();
    std::snprintf(properties.name, sizeof properties.name, "HBM");
  });
}

void get_memory_access(ze_device_handle_t handle, ze_device_memory_access_properties_t* result) {
  state().devices.get(handle);
  constexpr auto kAtomic = ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
  // No two are alike, so that a mix-up shows.
  auto& properties = cleared(result, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES);
  properties.hostAllocCapabilities =
      ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT;
  properties.deviceAllocCapabilities =
      kAtomic | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC;
  properties.sharedSingleDeviceAllocCapabilities = kAtomic;
  if (profile().peer_access) {
    properties.sharedCrossDeviceAllocCapabilities = ZE_MEMORY_ACCESS_CAP_FLAG_RW;
  }
}

void can_access_peer(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t* result) {
  *not_null(result) = can_access(state().devices.get(device), state().devices.get(peer));
}

void get_p2p(ze_device_handle_t device, ze_device_handle_t peer,
             ze_device_p2p_properties_t* result) {
  auto& properties = cleared(result, ZE_STRUCTURE_TYPE_DEVICE_P2P_PROPERTIES);
  if (can_access(state().devices.get(device), state().devices.get(peer))) {
    properties.flags = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS;
  }
}

ze_result_t get_status(ze_device_handle_t handle) {
  const Device& device = state().devices.get(handle);
  if (!profile().device_status) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  return is_lost(device) ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

}  // namespace

QueueGroup queue_group(std::uint32_t ordinal) {
  require(ordinal < kQueueGroups, ZE_RESULT_ERROR_INVALID_ARGUMENT, "there is no such queue group");
  if (ordinal == 1) {
    return {.flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY, .engines = 1, .longest_pattern = 1};
  }
  return {
      .flags =
          ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY,
      .engines = 4,
      .longest_pattern = profile().long_patterns ? std::numeric_limits<std::size_t>::max() : 16};
}

std::size_t largest_allocation(std::size_t root) {
  return root == 0 && profile().mixed_caps ? kLargestAllocation / 16 : kLargestAllocation;
}

bool can_access(const Device& device, const Device& owner) {
  return device.root == owner.root || profile().peer_access;
}

}  // namespace streampool::test::ze

namespace ze = streampool::test::ze;

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t, ze_device_dditable_t* table) {
  table->pfnGet = ze::kEntry<ze::get_devices, "zeDeviceGet">;
  table->pfnGetSubDevices = ze::kEntry<ze::get_sub_devices, "zeDeviceGetSubDevices">;
  table->pfnGetProperties = ze::kEntry<ze::get_properties, "zeDeviceGetProperties">;
  table->pfnGetCommandQueueGroupProperties =
      ze::kEntry<ze::get_queue_groups, "zeDeviceGetCommandQueueGroupProperties">;
  table->pfnGetMemoryProperties = ze::kEntry<ze::get_memories, "zeDeviceGetMemoryProperties">;
  table->pfnGetMemoryAccessProperties =
      ze::kEntry<ze::get_memory_access, "zeDeviceGetMemoryAccessProperties">;
  table->pfnCanAccessPeer = ze::kEntry<ze::can_access_peer, "zeDeviceCanAccessPeer">;
  table->pfnGetP2PProperties = ze::kEntry<ze::get_p2p, "zeDeviceGetP2PProperties">;
  table->pfnGetStatus = ze::kEntry<ze::get_status, "zeDeviceGetStatus">;
  return ZE_RESULT_SUCCESS;
}
