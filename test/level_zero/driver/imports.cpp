// Intel's extension for importing host memory. It keeps no count, and its answers are Intel's.
#include <string_view>

#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

void import_range(ze_driver_handle_t driver, void* pointer, std::size_t size) {
  check_driver(driver);
  require(pointer != nullptr && size != 0, ZE_RESULT_ERROR_INVALID_ARGUMENT, "an import is empty");
  const Range range = Range::of(pointer, size);
  const Import* at_start = state().imports.holding(range.begin);
  const Import* at_end = state().imports.holding(range.end() - 1);
  if (at_start != nullptr && at_start == at_end) return;
  if (at_start != nullptr && at_end != nullptr) {
    refuse(ZE_RESULT_ERROR_OVERLAPPING_REGIONS, "the range joins two imports");
  }
  if (at_start != nullptr) refuse(ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "the start is imported");
  if (at_end != nullptr) refuse(ZE_RESULT_ERROR_INVALID_SIZE, "the end is imported");
  if (!is_in_process(range)) refuse(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, "the range is not mapped");
  state().imports[range.begin] = {range};
}

void release_range(ze_driver_handle_t driver, void* pointer) {
  check_driver(driver);
  const Import* import = state().imports.holding(reinterpret_cast<Address>(pointer));
  require(import != nullptr, ZE_RESULT_ERROR_INVALID_ARGUMENT, "what is released is not imported");
  const Range range = import->range;
  require(!is_in_use(range), "an import is released under a pending command");
  state().imports.erase(range.begin);
}

ze_result_t get_base(ze_driver_handle_t driver, void* pointer, void** base) {
  check_driver(driver);
  const Import* import = state().imports.holding(reinterpret_cast<Address>(pointer));
  if (import == nullptr) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  if (base != nullptr) *base = import->range.pointer();
  return ZE_RESULT_SUCCESS;
}

}  // namespace

void* find_import_function(const char* name) {
  if (!profile().import) return nullptr;
  const std::string_view wanted = name;
  if (wanted == "zexDriverImportExternalPointer") {
    return reinterpret_cast<void*>(kEntry<import_range, "zexDriverImportExternalPointer">);
  }
  if (wanted == "zexDriverReleaseImportedPointer") {
    return reinterpret_cast<void*>(kEntry<release_range, "zexDriverReleaseImportedPointer">);
  }
  if (wanted == "zexDriverGetHostPointerBaseAddress") {
    return reinterpret_cast<void*>(kEntry<get_base, "zexDriverGetHostPointerBaseAddress">);
  }
  return nullptr;
}

}  // namespace streampool::test::ze
