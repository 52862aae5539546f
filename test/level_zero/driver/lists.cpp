// The life of command lists, and queries about them.
#include <cstring>
#include <utility>

#include "test/level_zero/driver/commands.hpp"
#include "test/level_zero/driver/devices.hpp"
#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/profile.hpp"
#include "test/level_zero/newer_api.hpp"

namespace streampool::test::ze {
namespace {

ze_command_list_handle_t last_destroyed = nullptr;

ze_command_list_handle_t add_list(List list) {
  if (!profile().reuse_list_handles || last_destroyed == nullptr) {
    return state().lists.add(std::move(list));
  }
  state().lists.emplace(last_destroyed, std::move(list));
  return std::exchange(last_destroyed, nullptr);
}

// Debian's driver accepts the flag, which it does not know.
bool asks_for_order(std::uint32_t flags, std::uint32_t in_order) {
  return (flags & in_order) != 0 && profile().new_api;
}

void create_regular(ze_context_handle_t handle, ze_device_handle_t device,
                    const ze_command_list_desc_t* description, ze_command_list_handle_t* result) {
  const Context& context = state().contexts.get(handle);
  not_null(result);
  require_flags(typed(description, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC).flags, 0x7 | kInOrderList);
  queue_group(description->commandQueueGroupOrdinal);
  *result = add_list({.context = &context,
                      .device = &device_in(context, device),
                      .ordinal = description->commandQueueGroupOrdinal,
                      .is_in_order = asks_for_order(description->flags, kInOrderList)});
}

void create_immediate(ze_context_handle_t handle, ze_device_handle_t device,
                      const ze_command_queue_desc_t* description,
                      ze_command_list_handle_t* result) {
  const Context& context = state().contexts.get(handle);
  not_null(result);
  const auto& queue = typed(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
  require_flags(queue.flags, ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY | kInOrderQueue);
  require(queue.mode <= ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS &&
              queue.priority <= ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH,
          ZE_RESULT_ERROR_INVALID_ENUMERATION, "the mode or priority is unknown");
  require(queue.index < queue_group(queue.ordinal).engines, ZE_RESULT_ERROR_INVALID_ARGUMENT,
          "the queue group has no such engine");
  require(queue.index == 0 || (queue.flags & ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY) != 0,
          "an engine's index must be 0 without ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY");
  *result = add_list({.context = &context,
                      .device = &device_in(context, device),
                      .ordinal = queue.ordinal,
                      .index = queue.index,
                      .is_immediate = true,
                      .is_in_order = asks_for_order(queue.flags, kInOrderQueue),
                      .is_synchronous = queue.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS});
}

void destroy(ze_command_list_handle_t handle) {
  const List& list = state().lists.get(handle);
  require(list.pending.empty() && list.host_waiters == 0, ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE,
          "a list is destroyed while it is busy");
  state().lists.erase(handle);
  last_destroyed = handle;
}

void close_list(ze_command_list_handle_t handle) {
  List& list = state().lists.get(handle);
  list.is_closed = !list.is_immediate;
}

void reset(ze_command_list_handle_t handle) {
  List& list = state().lists.get(handle);
  require(list.pending.empty(), "a list is reset while it is busy");
  list.is_closed = false;
}

List& immediate(ze_command_list_handle_t handle) {
  List& list = state().lists.get(handle);
  if (!list.is_immediate) refuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "the list is not immediate");
  return list;
}

ze_result_t host_synchronize(ze_command_list_handle_t list, std::uint64_t timeout) {
  return drain(immediate(list), timeout);
}

void get_device(ze_command_list_handle_t list, ze_device_handle_t* device) {
  *not_null(device) = state().devices.handle_of(state().lists.get(list).device);
}

void get_context(ze_command_list_handle_t list, ze_context_handle_t* context) {
  *not_null(context) = state().contexts.handle_of(state().lists.get(list).context);
}

void get_ordinal(ze_command_list_handle_t list, std::uint32_t* ordinal) {
  *not_null(ordinal) = state().lists.get(list).ordinal;
}

void get_index(ze_command_list_handle_t list, std::uint32_t* index) {
  *not_null(index) = immediate(list).index;
}

void is_immediate(ze_command_list_handle_t list, ze_bool_t* result) {
  *not_null(result) = state().lists.get(list).is_immediate;
}

// The loader's table is only as long as its version makes it.
void add_newer_entries(ze_api_version_t version, ze_command_list_dditable_t* table) {
  if (!profile().new_api || version < ZE_MAKE_VERSION(1, 6)) return;
  const NewerListEntries entries = {kEntry<host_synchronize, "zeCommandListHostSynchronize">,
                                    kEntry<get_device, "zeCommandListGetDeviceHandle">,
                                    kEntry<get_context, "zeCommandListGetContextHandle">,
                                    kEntry<get_ordinal, "zeCommandListGetOrdinal">,
                                    kEntry<get_index, "zeCommandListImmediateGetIndex">,
                                    kEntry<is_immediate, "zeCommandListIsImmediate">};
  std::memcpy(reinterpret_cast<std::byte*>(table) + kNewerListEntriesOffset, &entries,
              version < ZE_MAKE_VERSION(1, 9) ? sizeof entries.host_synchronize : sizeof entries);
}

}  // namespace
}  // namespace streampool::test::ze

namespace ze = streampool::test::ze;

ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version,
                                          ze_command_list_dditable_t* table) {
  table->pfnCreate = ze::kEntry<ze::create_regular, "zeCommandListCreate">;
  table->pfnCreateImmediate = ze::kEntry<ze::create_immediate, "zeCommandListCreateImmediate">;
  table->pfnDestroy = ze::kSoleEntry<ze::destroy, "zeCommandListDestroy">;
  table->pfnClose = ze::kSoleEntry<ze::close_list, "zeCommandListClose">;
  table->pfnReset = ze::kSoleEntry<ze::reset, "zeCommandListReset">;
  ze::add_append_entries(*table);
  ze::add_newer_entries(version, table);
  return ZE_RESULT_SUCCESS;
}
