#include "backends/level_zero/driver.hpp"

#include <algorithm>
#include <optional>
#include <string_view>

namespace streampool::level_zero {
namespace {

/// ZE_RESULT_QUERY_TRUE of Intel's graph extension.
constexpr auto kQueryTrue = static_cast<ze_result_t>(0x7fff0000);

/// For the queries of version 1.9, which the loader or the driver may lack.
template <typename Answer>
std::optional<Answer> ask(const char* name, ze_command_list_handle_t list) {
  Answer answer{};
  const auto query = ze().find<ze_result_t(ze_command_list_handle_t, Answer*)>(name);
  return query.is_granted(list, &answer) ? std::optional(answer) : std::nullopt;
}

/// A loader may pass on the driver's own handle as the answer.
template <typename Handle>
bool is_other(std::optional<Handle> found, zel_handle_type_t type, Handle expected) {
  return found && *found != expected && *found != Driver::translate(type, expected);
}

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

bool is_regular(ze_command_list_handle_t list) {
  return ask<ze_bool_t>("zeCommandListIsImmediate", list) == 0;
}

bool is_of_other(ze_command_list_handle_t list, ze_context_handle_t context) {
  return is_other(ask<ze_context_handle_t>("zeCommandListGetContextHandle", list),
                  ZEL_HANDLE_CONTEXT, context);
}

bool is_of_other(ze_command_list_handle_t list, ze_device_handle_t device) {
  return is_other(ask<ze_device_handle_t>("zeCommandListGetDeviceHandle", list), ZEL_HANDLE_DEVICE,
                  device);
}

}  // namespace streampool::level_zero
