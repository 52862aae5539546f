// Event pools, and what the host does with events.
#include <utility>

#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/entry.hpp"

namespace streampool::test::ze {
namespace {

constexpr ze_result_t kBadEvent = ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT;
/// Intel's driver looks for a hang only once one wait has lasted so many nanoseconds.
constexpr std::uint64_t kHangCheckPeriod = 500'000'000;

void create_pool(ze_context_handle_t handle, const ze_event_pool_desc_t* description,
                 std::uint32_t count, ze_device_handle_t* devices, ze_event_pool_handle_t* result) {
  const Context& context = state().contexts.get(handle);
  not_null(result);
  require_flags(typed(description, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC).flags, 0x7);
  require(description->count != 0, ZE_RESULT_ERROR_INVALID_SIZE, "an event pool is empty");
  *result = state().event_pools.add(
      {.context = &context,
       .tiles = tiles_of(count, devices, context.tiles),
       .is_host_visible = (description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE) != 0,
       .capacity = description->count});
}

void destroy_pool(ze_event_pool_handle_t handle) {
  require(state().event_pools.get(handle).used_indices.empty(),
          ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "an event pool is destroyed before its events");
  state().event_pools.erase(handle);
}

void create_event(ze_event_pool_handle_t handle, const ze_event_desc_t* description,
                  ze_event_handle_t* result) {
  EventPool& pool = state().event_pools.get(handle);
  not_null(result);
  const std::uint32_t index = typed(description, ZE_STRUCTURE_TYPE_EVENT_DESC).index;
  require_flags(description->signal | description->wait, 0x7);
  require(index < pool.capacity, "an event's index is beyond its pool");
  require(pool.used_indices.insert(index).second, "another event has that index in the pool");
  ++state().totals.events_created;
  *result = state().events.add({.pool = &pool, .index = index});
}

void destroy_event(ze_event_handle_t handle) {
  const Event& event = state().events.get(handle);
  require(event.waiters + event.signalers + event.resetters == 0,
          ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "an event is destroyed while it is in use");
  event.pool->used_indices.erase(event.index);
  state().events.erase(handle);
}

Event& host_visible(ze_event_handle_t handle) {
  Event& event = state().events.get(handle);
  require(event.pool->is_host_visible, kBadEvent, "the event is not visible to the host");
  return event;
}

void host_signal(ze_event_handle_t handle) {
  Event& event = host_visible(handle);
  require(!event.is_signaled && event.signalers == 0, kBadEvent,
          "the host signals an event twice without a reset");
  event.is_signaled = true;
  event.is_wanted = false;
  wake_engines();
  state().work_finished.notify_all();
}

ze_result_t synchronize(ze_event_handle_t handle, std::uint64_t timeout) {
  Event& event = host_visible(handle);
  if (event.is_signaled) return ZE_RESULT_SUCCESS;
  if (!std::exchange(event.is_wanted, true)) wake_engines();
  ++event.waiters;
  const auto sees_loss = [&] { return event.is_doomed && timeout >= kHangCheckPeriod; };
  const ze_result_t result = wait_until(timeout, [&] { return event.is_signaled || sees_loss(); });
  --event.waiters;
  return !event.is_signaled && sees_loss() ? ZE_RESULT_ERROR_DEVICE_LOST : result;
}

ze_result_t query(ze_event_handle_t handle) { return synchronize(handle, 0); }

void host_reset(ze_event_handle_t handle) {
  Event& event = state().events.get(handle);
  require(event.waiters == 0, kBadEvent, "an event is reset before its waiters have run");
  require(event.signalers == 0, kBadEvent, "an event is reset while its signal is pending");
  event.is_signaled = false;
  event.is_doomed = false;
}

}  // namespace
}  // namespace streampool::test::ze

namespace ze = streampool::test::ze;

ze_result_t zeGetEventPoolProcAddrTable(ze_api_version_t, ze_event_pool_dditable_t* table) {
  table->pfnCreate = ze::kEntry<ze::create_pool, "zeEventPoolCreate">;
  table->pfnDestroy = ze::kSoleEntry<ze::destroy_pool, "zeEventPoolDestroy">;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetEventProcAddrTable(ze_api_version_t, ze_event_dditable_t* table) {
  table->pfnCreate = ze::kSoleEntry<ze::create_event, "zeEventCreate">;
  table->pfnDestroy = ze::kEntry<ze::destroy_event, "zeEventDestroy">;
  table->pfnHostSignal = ze::kEntry<ze::host_signal, "zeEventHostSignal">;
  table->pfnHostSynchronize = ze::kEntry<ze::synchronize, "zeEventHostSynchronize">;
  table->pfnQueryStatus = ze::kEntry<ze::query, "zeEventQueryStatus">;
  table->pfnHostReset = ze::kEntry<ze::host_reset, "zeEventHostReset">;
  return ZE_RESULT_SUCCESS;
}
