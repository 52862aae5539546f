// The Level Zero loader, opened at run time.
#pragma once

#include <level_zero/loader/ze_loader.h>
#include <level_zero/ze_api.h>

#include <cstdint>
#include <string>

#include "pool/base/log.hpp"

/// A function of the header that `Loader` lacks: STREAMPOOL_ZE_FUNCTION(zeCommandListClose).
#define STREAMPOOL_ZE_FUNCTION(name) ::streampool::level_zero::ze().require<decltype(name)>(#name)

namespace streampool::level_zero {

/// Whether the process has run so far into its exit that the drivers may be gone. No call reaches
/// them after that.
bool has_exited() noexcept;

/// Keeps the process from taking the drivers down while a thread of ours is inside one.
class ExitDelay {
 public:
  ExitDelay() noexcept;
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;
  ~ExitDelay();
};

/// For example "zeMemFree failed: ZE_RESULT_ERROR_DEVICE_LOST".
std::string describe(ze_result_t result, const char* call);
/// Throws kDriver.
[[noreturn]] void fail(ze_result_t result, const char* call);

constexpr bool means_no_room(ze_result_t result) {
  return result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY ||
         result == ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
}

/// Some loaders give UNINITIALIZED for a function that the driver leaves out.
constexpr bool means_missing(ze_result_t result) {
  return result == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE || result == ZE_RESULT_ERROR_UNINITIALIZED;
}

constexpr bool means_loss(ze_result_t result) {
  return result == ZE_RESULT_ERROR_DEVICE_LOST || result == ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET;
}

template <typename Signature>
class Function;

/// A function of the loader or of a driver, which may be missing.
template <typename... Arguments>
class Function<ze_result_t(Arguments...)> {
 public:
  Function() = default;
  Function(const char* name, void* address)
      : name_(name), address_(reinterpret_cast<ze_result_t (*)(Arguments...)>(address)) {}

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] bool exists() const { return address_ != nullptr; }

  ze_result_t attempt(Arguments... arguments) const noexcept {
    if (!exists()) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    return has_exited() ? ZE_RESULT_ERROR_UNINITIALIZED : address_(arguments...);
  }

  void check(ze_result_t result) const {
    if (result != ZE_RESULT_SUCCESS) [[unlikely]] {
      fail(result, name_);
    }
  }

  void operator()(Arguments... arguments) const { check(attempt(arguments...)); }

  /// For a call that a static destructor may need: it has nothing left to do by then.
  void unless_exited(Arguments... arguments) const {
    const ze_result_t result = attempt(arguments...);
    if (!has_exited()) check(result);
  }

  /// For destructors. False, with the cause logged, if the driver keeps the object.
  bool release(Arguments... arguments) const noexcept {
    bool is_released = false;
    engine::logging_failure("releasing a Level Zero object", [&] {
      unless_exited(arguments...);
      is_released = true;
    });
    return is_released;
  }

  /// False when memory has run out.
  [[nodiscard]] bool if_room(Arguments... arguments) const {
    const ze_result_t result = attempt(arguments...);
    if (means_no_room(result)) return false;
    check(result);
    return true;
  }

  /// False where the answer is no, which loaders and drivers give in many ways. It throws for a
  /// result that says nothing about the question.
  [[nodiscard]] bool is_granted(Arguments... arguments) const {
    const ze_result_t result = attempt(arguments...);
    if (means_no_room(result) || means_loss(result)) check(result);
    return result == ZE_RESULT_SUCCESS;
  }

 private:
  const char* name_ = "a missing function";
  ze_result_t (*address_)(Arguments...) = nullptr;
};

/// The loader's shared object. It is never closed: the drivers' threads outlive any owner.
class Library {
 public:
  /// Throws kUnavailable if the file does not load.
  explicit Library(const char* file);

  template <typename Signature>
  [[nodiscard]] Function<Signature> find(const char* name) const noexcept {
    return {name, find_address(name)};
  }

  /// Throws kUnavailable where the loader lacks the function.
  template <typename Signature>
  [[nodiscard]] Function<Signature> require(const char* name) const {
    return {name, require_address(name)};
  }

 private:
  void* find_address(const char* name) const noexcept;
  void* require_address(const char* name) const;

  void* handle_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is being declared.
#define STREAMPOOL_ZE_MEMBER(member, name) \
  Function<decltype(name)> member = require<decltype(name)>(#name)
// NOLINTEND(bugprone-macro-parentheses)

/// The functions that the backend calls. Those it requires are in version 1.0 of the specification.
struct Loader : Library {
  using Library::Library;

  STREAMPOOL_ZE_MEMBER(init, zeInit);
  STREAMPOOL_ZE_MEMBER(get_drivers, zeDriverGet);
  STREAMPOOL_ZE_MEMBER(get_api_version, zeDriverGetApiVersion);
  STREAMPOOL_ZE_MEMBER(get_extensions, zeDriverGetExtensionProperties);

  STREAMPOOL_ZE_MEMBER(get_devices, zeDeviceGet);
  STREAMPOOL_ZE_MEMBER(get_sub_devices, zeDeviceGetSubDevices);
  STREAMPOOL_ZE_MEMBER(get_device_properties, zeDeviceGetProperties);
  STREAMPOOL_ZE_MEMBER(get_queue_groups, zeDeviceGetCommandQueueGroupProperties);
  STREAMPOOL_ZE_MEMBER(get_memories, zeDeviceGetMemoryProperties);
  STREAMPOOL_ZE_MEMBER(get_memory_access, zeDeviceGetMemoryAccessProperties);
  STREAMPOOL_ZE_MEMBER(can_access_peer, zeDeviceCanAccessPeer);
  STREAMPOOL_ZE_MEMBER(get_device_status, zeDeviceGetStatus);

  STREAMPOOL_ZE_MEMBER(create_context, zeContextCreate);
  STREAMPOOL_ZE_MEMBER(destroy_context, zeContextDestroy);
  STREAMPOOL_ZE_MEMBER(get_context_status, zeContextGetStatus);
  STREAMPOOL_ZE_MEMBER(make_resident, zeContextMakeMemoryResident);
  STREAMPOOL_ZE_MEMBER(evict, zeContextEvictMemory);

  STREAMPOOL_ZE_MEMBER(allocate_device, zeMemAllocDevice);
  STREAMPOOL_ZE_MEMBER(allocate_host, zeMemAllocHost);
  STREAMPOOL_ZE_MEMBER(allocate_shared, zeMemAllocShared);
  STREAMPOOL_ZE_MEMBER(free, zeMemFree);
  STREAMPOOL_ZE_MEMBER(get_allocation, zeMemGetAllocProperties);
  STREAMPOOL_ZE_MEMBER(get_address_range, zeMemGetAddressRange);

  STREAMPOOL_ZE_MEMBER(query_page_size, zeVirtualMemQueryPageSize);
  STREAMPOOL_ZE_MEMBER(reserve, zeVirtualMemReserve);
  STREAMPOOL_ZE_MEMBER(unreserve, zeVirtualMemFree);
  STREAMPOOL_ZE_MEMBER(create_physical, zePhysicalMemCreate);
  STREAMPOOL_ZE_MEMBER(destroy_physical, zePhysicalMemDestroy);
  STREAMPOOL_ZE_MEMBER(map, zeVirtualMemMap);
  STREAMPOOL_ZE_MEMBER(unmap, zeVirtualMemUnmap);

  STREAMPOOL_ZE_MEMBER(create_immediate_list, zeCommandListCreateImmediate);
  STREAMPOOL_ZE_MEMBER(destroy_list, zeCommandListDestroy);
  STREAMPOOL_ZE_MEMBER(append_barrier, zeCommandListAppendBarrier);
  STREAMPOOL_ZE_MEMBER(append_copy, zeCommandListAppendMemoryCopy);
  STREAMPOOL_ZE_MEMBER(append_region_copy, zeCommandListAppendMemoryCopyRegion);
  STREAMPOOL_ZE_MEMBER(append_fill, zeCommandListAppendMemoryFill);
  STREAMPOOL_ZE_MEMBER(append_prefetch, zeCommandListAppendMemoryPrefetch);
  STREAMPOOL_ZE_MEMBER(append_advice, zeCommandListAppendMemAdvise);

  STREAMPOOL_ZE_MEMBER(create_event_pool, zeEventPoolCreate);
  STREAMPOOL_ZE_MEMBER(destroy_event_pool, zeEventPoolDestroy);
  STREAMPOOL_ZE_MEMBER(create_event, zeEventCreate);
  STREAMPOOL_ZE_MEMBER(destroy_event, zeEventDestroy);
  STREAMPOOL_ZE_MEMBER(query_event, zeEventQueryStatus);
  STREAMPOOL_ZE_MEMBER(await_event, zeEventHostSynchronize);
  STREAMPOOL_ZE_MEMBER(signal_event, zeEventHostSignal);
  STREAMPOOL_ZE_MEMBER(reset_event, zeEventHostReset);

  // Older loaders lack these three.
  using SynchronizeList = ze_result_t(ze_command_list_handle_t, std::uint64_t);
  Function<SynchronizeList> synchronize_list =
      find<SynchronizeList>("zeCommandListHostSynchronize");
  Function<decltype(zeDriverGetExtensionFunctionAddress)> get_extension_function =
      find<decltype(zeDriverGetExtensionFunctionAddress)>("zeDriverGetExtensionFunctionAddress");
  Function<decltype(zelLoaderTranslateHandle)> translate_handle =
      find<decltype(zelLoaderTranslateHandle)>("zelLoaderTranslateHandle");
};

#undef STREAMPOOL_ZE_MEMBER

/// The system's loader, initialized. Throws kUnavailable, with the cause.
const Loader& ze();

inline void* to_pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

}  // namespace streampool::level_zero
