// What the test driver holds, for tests that look for leaks or for a call's effect.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>
#include <optional>

namespace streampool::test::ze {

struct Counts {
  std::size_t contexts = 0;
  std::size_t lists = 0;
  std::size_t pending_commands = 0;
  std::size_t event_pools = 0;
  std::size_t events = 0;

  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  std::size_t write_combined_bytes = 0;  ///< Part of `host_bytes`.
  std::size_t shared_bytes = 0;
  std::size_t physical_bytes = 0;
  std::size_t resident_bytes = 0;  ///< What device and physical memory take of the devices.
  std::size_t reserved_bytes = 0;
  std::size_t mappings = 0;
  std::size_t resident_without_address = 0;  ///< Physical objects that were unmapped, not evicted.
  std::size_t peer_views = 0;                ///< Of mappings, as other root devices see them.
  std::size_t imported_ranges = 0;

  // Since the process began.
  std::size_t events_created = 0;
  std::size_t prefetches = 0;
  std::size_t advices = 0;
  std::size_t violations = 0;
};

/// Null unless the loader has loaded the test driver, which is never unloaded.
template <typename Function>
Function* driver_function(const char* name) {
  const char* path = std::getenv("ZE_ENABLE_ALT_DRIVERS");
  void* library = path == nullptr ? nullptr : dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* function = dlsym(library, name);
  dlclose(library);
  return reinterpret_cast<Function*>(function);
}

/// Empty unless the loader has loaded the test driver.
inline std::optional<Counts> driver_counts() {
  std::optional<Counts> counts;
  if (const auto count = driver_function<void(Counts*)>("ze_test_driver_count")) {
    count(&counts.emplace());
  }
  return counts;
}

}  // namespace streampool::test::ze
