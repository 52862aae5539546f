#include "backends/level_zero/driver.hpp"

#include <algorithm>
#include <string_view>

namespace streampool::level_zero {
namespace {

/// ZE_RESULT_QUERY_TRUE of Intel's graph extension.
constexpr auto kQueryTrue = static_cast<ze_result_t>(0x7fff0000);

}  // namespace

Driver::Driver(ze_driver_handle_t handle) : handle_(handle) {
  ze().get_api_version(handle, &version_);
  relaxes_allocation_limits_ = std::ranges::any_of(
      enumerate(ze().get_extensions, ze_driver_extension_properties_t{}, handle),
      [](const auto& extension) {
        return std::string_view(extension.name) == ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME;
      });
  if (ze().translate_handle.exists()) {
    is_capture_enabled_ = find_extension<ze_result_t(ze_command_list_handle_t)>(
        "zeCommandListIsGraphCaptureEnabledExp");
  }
}

bool Driver::is_capturing(ze_command_list_handle_t list) const {
  return is_capture_enabled_.exists() &&
         is_capture_enabled_.attempt(translate(ZEL_HANDLE_COMMAND_LIST, list)) == kQueryTrue;
}

// These queries came with version 1.9. Under an older loader the driver may still offer them.
template <typename Answer>
bool Driver::ask(const char* name, ze_command_list_handle_t list, Answer& answer) const {
  using Query = ze_result_t(ze_command_list_handle_t, Answer*);
  if (ze().find<Query>(name).attempt(list, &answer) == ZE_RESULT_SUCCESS) return true;
  const Function<Query> direct = find_extension<Query>(name);
  return direct.exists() && ze().translate_handle.exists() &&
         direct.attempt(translate(ZEL_HANDLE_COMMAND_LIST, list), &answer) == ZE_RESULT_SUCCESS;
}

template <typename Handle>
bool Driver::names_other(const char* name, ze_command_list_handle_t list, zel_handle_type_t type,
                         Handle expected) const {
  Handle found = nullptr;
  return ask(name, list, found) && found != expected && found != translate(type, expected);
}

bool Driver::is_regular(ze_command_list_handle_t list) const {
  ze_bool_t is_immediate = 0;
  return ask("zeCommandListIsImmediate", list, is_immediate) && is_immediate == 0;
}

bool Driver::is_of_other(ze_command_list_handle_t list, ze_context_handle_t context) const {
  return names_other("zeCommandListGetContextHandle", list, ZEL_HANDLE_CONTEXT, context);
}

bool Driver::is_of_other(ze_command_list_handle_t list, ze_device_handle_t device) const {
  return names_other("zeCommandListGetDeviceHandle", list, ZEL_HANDLE_DEVICE, device);
}

}  // namespace streampool::level_zero
