// Makes the test driver fail calls and lose devices. The loader must have loaded it.
#pragma once

#include <level_zero/ze_api.h>

#include <cstddef>
#include <string_view>

#include "test/level_zero/counts.hpp"

namespace streampool::test::ze {

struct Fault {
  /// What the calls give, having done nothing. With ZE_RESULT_ERROR_DEVICE_LOST all devices are
  /// lost from the first on, and only calls that release something still work.
  ze_result_t result = ZE_RESULT_SUCCESS;
  /// Only calls of this function count, if there is one.
  const char* function = nullptr;
  /// So many calls pass first.
  std::size_t after = 0;
  std::size_t times = 1;
};

/// Takes the place of the last fault, and brings lost devices back without their work.
inline void set_fault(const Fault& fault) {
  driver_function<void(const Fault*)>("ze_test_driver_set_fault")(&fault);
}

/// The function that the fault struck first, or null.
inline const char* struck_function() {
  return driver_function<const char*()>("ze_test_driver_struck_function")();
}

/// As in Intel's driver: the root device's work never runs, and only zeDeviceGetStatus and a wait
/// of half a second or more say so.
inline void hang_device(std::size_t root) {
  driver_function<void(std::size_t)>("ze_test_driver_hang_device")(root);
}

/// Whether the function gives an object back to the driver.
inline bool is_release(std::string_view function) {
  return function.ends_with("Destroy") || function.ends_with("Free") ||
         function == "zeVirtualMemUnmap" || function == "zexDriverReleaseImportedPointer";
}

}  // namespace streampool::test::ze
