#include "test/backends/level_zero_quirks.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace streampool::test {
namespace {

decltype(&zeDriverGetExtensionFunctionAddress) real_get_function = nullptr;
decltype(&zeVirtualMemQueryPageSize) real_query_page_size = nullptr;
decltype(&zeVirtualMemReserve) real_reserve = nullptr;
decltype(&zePhysicalMemCreate) real_create = nullptr;
decltype(&zeVirtualMemMap) real_map = nullptr;
decltype(&zeMemGetAddressRange) real_get_range = nullptr;
std::atomic<const void*> last_mapped = nullptr;

ze_result_t is_capture_enabled(ze_command_list_handle_t list) {
  // ZE_RESULT_QUERY_TRUE and ZE_RESULT_QUERY_FALSE.
  return static_cast<ze_result_t>(list == quirks.capturing_list ? 0x7fff0000 : 0x7fff0001);
}

ze_result_t get_function(ze_driver_handle_t driver, const char* name, void** function) {
  if (std::string_view(name) != "zeCommandListIsGraphCaptureEnabledExp") {
    return real_get_function(driver, name, function);
  }
  *function = reinterpret_cast<void*>(is_capture_enabled);
  return ZE_RESULT_SUCCESS;
}

ze_result_t is_immediate(ze_command_list_handle_t list, ze_bool_t* answer) {
  *answer = list != quirks.regular_list ? 1 : 0;
  return ZE_RESULT_SUCCESS;
}

ze_result_t synchronize_list(ze_command_list_handle_t /*list*/, std::uint64_t /*timeout*/) {
  ++quirks.list_synchronizations;
  return ZE_RESULT_SUCCESS;
}

std::size_t growing_page_size(std::size_t size) {
  return std::max<std::size_t>(std::bit_floor(size), 64 << 10);
}

bool is_off_the_grid(std::size_t size) {
  return quirks.has_growing_pages && size % growing_page_size(size) != 0;
}

ze_result_t query_page_size(ze_context_handle_t context, ze_device_handle_t device,
                            std::size_t size, std::size_t* page_size) {
  const ze_result_t result = real_query_page_size(context, device, size, page_size);
  if (quirks.has_growing_pages) *page_size = growing_page_size(size);
  return result;
}

ze_result_t reserve(ze_context_handle_t context, const void* hint, std::size_t size, void** start) {
  if (is_off_the_grid(size)) return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
  return real_reserve(context, hint, size, start);
}

ze_result_t create(ze_context_handle_t context, ze_device_handle_t device,
                   ze_physical_mem_desc_t* wanted, ze_physical_mem_handle_t* physical) {
  if (is_off_the_grid(wanted->size)) return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
  return real_create(context, device, wanted, physical);
}

ze_result_t map(ze_context_handle_t context, const void* start, std::size_t size,
                ze_physical_mem_handle_t physical, std::size_t offset,
                ze_memory_access_attribute_t access) {
  if (is_off_the_grid(size)) return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
  last_mapped = start;
  return real_map(context, start, size, physical, quirks.ignores_map_offset ? 0 : offset, access);
}

ze_result_t get_range(ze_context_handle_t context, const void* address, void** base,
                      std::size_t* size) {
  return real_get_range(context, quirks.forgets_first_mapping ? last_mapped.load() : address, base,
                        size);
}

void* intercept(std::string_view name, void* found) {
  const auto replace = [&]<typename Function>(Function& real, Function own) {
    real = reinterpret_cast<Function>(found);
    return reinterpret_cast<void*>(own);
  };
  if (name == "zeDriverGetExtensionFunctionAddress")
    return replace(real_get_function, get_function);
  if (name == "zeVirtualMemQueryPageSize") return replace(real_query_page_size, query_page_size);
  if (name == "zeVirtualMemReserve") return replace(real_reserve, reserve);
  if (name == "zePhysicalMemCreate") return replace(real_create, create);
  if (name == "zeVirtualMemMap") return replace(real_map, map);
  if (name == "zeMemGetAddressRange") return replace(real_get_range, get_range);
  if (name == "zeCommandListHostSynchronize") return reinterpret_cast<void*>(synchronize_list);
  if (name == "zeCommandListIsImmediate" && found == nullptr && quirks.regular_list != nullptr) {
    return reinterpret_cast<void*>(is_immediate);
  }
  return found;
}

}  // namespace
}  // namespace streampool::test

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names.
extern "C" void* __real_dlsym(void* library, const char* name);

extern "C" void* __wrap_dlsym(void* library, const char* name) {
  return streampool::test::intercept(name, __real_dlsym(library, name));
}
// NOLINTEND(readability-identifier-naming)
