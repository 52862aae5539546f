// The driver object and its contexts.
#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

ze_driver_handle_t the_driver() { return reinterpret_cast<ze_driver_handle_t>(&state()); }

ze_result_t init(ze_init_flags_t flags) {
  require_flags(flags, ZE_INIT_FLAG_GPU_ONLY | ZE_INIT_FLAG_VPU_ONLY);
  profile();  // A misspelled profile fails here.
  return flags == ZE_INIT_FLAG_VPU_ONLY ? ZE_RESULT_ERROR_UNINITIALIZED : ZE_RESULT_SUCCESS;
}

void get_drivers(std::uint32_t* count, ze_driver_handle_t* drivers) {
  enumerate(1, count, drivers, [](auto& driver, auto) { driver = the_driver(); });
}

void get_api_version(ze_driver_handle_t driver, ze_api_version_t* version) {
  check_driver(driver);
  const int minor = profile().new_api ? 9 : 3;
  *not_null(version) = static_cast<ze_api_version_t>(ZE_MAKE_VERSION(1, minor));
}

void get_properties(ze_driver_handle_t driver, ze_driver_properties_t* result) {
  check_driver(driver);
  auto& properties = typed(result, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
  properties.uuid = {{'t', 'e', 's', 't'}};
  // Intel's encoding of 1.6.33276 and 1.3.24595.
  properties.driverVersion = profile().new_api ? 0x0106'0000 + 33276 : 0x0103'0000 + 24595;
}

void get_extensions(ze_driver_handle_t driver, std::uint32_t* count,
                    ze_driver_extension_properties_t* extensions) {
  check_driver(driver);
  enumerate(profile().relaxed_limits ? 1 : 0, count, extensions, [](auto& extension, auto) {
    extension = {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME,
                 ZE_RELAXED_ALLOCATION_LIMITS_EXP_VERSION_1_0};
  });
}

void get_function(ze_driver_handle_t driver, const char* name, void** function) {
  check_driver(driver);
  *not_null(function) = find_import_function(not_null(name));
  if (*function == nullptr) refuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "no function has the name");
}

void create_context_for(ze_driver_handle_t driver, const ze_context_desc_t* description,
                        std::uint32_t count, ze_device_handle_t* devices,
                        ze_context_handle_t* context) {
  check_driver(driver);
  not_null(context);
  require_flags(typed(description, ZE_STRUCTURE_TYPE_CONTEXT_DESC).flags, 1);
  *context = state().contexts.add({tiles_of(count, devices, Tiles().set())});
}

void create_context(ze_driver_handle_t driver, const ze_context_desc_t* description,
                    ze_context_handle_t* context) {
  create_context_for(driver, description, 0, nullptr, context);
}

// The specification lets a context take its idle objects with it.
void destroy_context(ze_context_handle_t handle) {
  const Context* context = &state().contexts.get(handle);
  for (const auto& [list_handle, list] : state().lists) {
    require(list.context != context || (list.pending.empty() && list.host_waiters == 0),
            ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "a context is destroyed with a busy list");
  }
  for (const auto& [event_handle, event] : state().events) {
    require(event.pool->context != context || event.waiters == 0,
            ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "a context is destroyed with an event in use");
  }
  const auto is_owned = [&](const auto& entry) { return entry.second.context == context; };
  std::erase_if(state().lists, is_owned);
  std::erase_if(state().events,
                [&](const auto& entry) { return entry.second.pool->context == context; });
  std::erase_if(state().event_pools, is_owned);
  drop_virtual_memory_of(*context);
  drop_allocations_of(*context);
  state().contexts.erase(handle);
}

void get_context_status(ze_context_handle_t context) { state().contexts.get(context); }

}  // namespace

void check_driver(ze_driver_handle_t driver) {
  require(driver != nullptr, ZE_RESULT_ERROR_INVALID_NULL_HANDLE, "a handle is null");
  require(driver == the_driver(), "the driver's handle is foreign, or is the loader's");
}

}  // namespace streampool::test::ze

namespace ze = streampool::test::ze;

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t, ze_global_dditable_t* table) {
  table->pfnInit = ze::kEntry<ze::init, "zeInit">;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t, ze_driver_dditable_t* table) {
  table->pfnGet = ze::kEntry<ze::get_drivers, "zeDriverGet">;
  table->pfnGetApiVersion = ze::kEntry<ze::get_api_version, "zeDriverGetApiVersion">;
  table->pfnGetProperties = ze::kEntry<ze::get_properties, "zeDriverGetProperties">;
  table->pfnGetExtensionProperties =
      ze::kEntry<ze::get_extensions, "zeDriverGetExtensionProperties">;
  table->pfnGetExtensionFunctionAddress =
      ze::kEntry<ze::get_function, "zeDriverGetExtensionFunctionAddress">;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetContextProcAddrTable(ze_api_version_t, ze_context_dditable_t* table) {
  table->pfnCreate = ze::kEntry<ze::create_context, "zeContextCreate">;
  table->pfnCreateEx = ze::kEntry<ze::create_context_for, "zeContextCreateEx">;
  table->pfnDestroy = ze::kEntry<ze::destroy_context, "zeContextDestroy">;
  table->pfnGetStatus = ze::kEntry<ze::get_context_status, "zeContextGetStatus">;
  table->pfnMakeMemoryResident = ze::kEntry<ze::make_resident, "zeContextMakeMemoryResident">;
  table->pfnEvictMemory = ze::kEntry<ze::evict, "zeContextEvictMemory">;
  return ZE_RESULT_SUCCESS;
}
