#include "backends/level_zero/loader.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {
namespace {

std::atomic<bool> exited = false;
std::atomic<int> exit_delays = 0;
pid_t loading_process = 0;

void stop_calling_drivers() {
  exited = true;
  // A forked child has the count, but not the threads that would lower it.
  while (exit_delays != 0 && getpid() == loading_process) std::this_thread::yield();
}

const char* name_of(ze_result_t result) {
#define STREAMPOOL_ZE_CASE(name) \
  case name:                     \
    return #name
  switch (result) {
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_DEVICE_LOST);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_NOT_AVAILABLE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNINITIALIZED);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNSUPPORTED_VERSION);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_ARGUMENT);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_NULL_POINTER);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_SIZE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_ENUMERATION);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_OVERLAPPING_REGIONS);
    STREAMPOOL_ZE_CASE(ZE_RESULT_ERROR_UNKNOWN);
    default:
      return nullptr;
  }
#undef STREAMPOOL_ZE_CASE
}

}  // namespace

bool has_exited() noexcept { return exited; }

ExitDelay::ExitDelay() noexcept { ++exit_delays; }
ExitDelay::~ExitDelay() { --exit_delays; }

std::string describe(ze_result_t result, const char* call) {
  if (const char* name = name_of(result)) return fmt::format("{} failed: {}", call, name);
  return fmt::format("{} failed: Level Zero error {:#x}", call, static_cast<unsigned>(result));
}

void fail(ze_result_t result, const char* call) {
  throw_driver_failure("{}", describe(result, call));
}

Library::Library(const char* file) : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    throw_unavailable("no Level Zero loader: {}", dlerror());
  }
}

void* Library::find_address(const char* name) const noexcept { return dlsym(handle_, name); }

void* Library::require_address(const char* name) const {
  void* address = find_address(name);
  if (address == nullptr) {
    throw_unavailable("the Level Zero loader lacks {}", name);
  }
  return address;
}

const Loader& ze() {
  // Both are trivially destructible, so static destructors may still use them.
  static const Loader loader("libze_loader.so.1");
  // Only once: after a failure, some loaders report success.
  static const ze_result_t initialized = [] {
    const ze_result_t result = loader.init.attempt(0);
    loading_process = getpid();
    // Registered after the drivers' static objects, so it runs before their destructors.
    std::atexit(stop_calling_drivers);
    return result;
  }();
  if (initialized != ZE_RESULT_SUCCESS) [[unlikely]] {
    throw_unavailable("no Level Zero driver: {}", describe(initialized, "zeInit"));
  }
  return loader;
}

}  // namespace streampool::level_zero
