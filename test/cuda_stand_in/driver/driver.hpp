// What all parts of the stand-in share: one lock, the way to refuse a call, and the table of calls.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <type_traits>
#include <vector>

/// An entry of the table. It compiles only if `function` has the signature of that version.
#define STAND_IN_EXPORT(name, version, function) \
  make_export<PFN_##name##_v##version, function, Needs::kDevice>(#name, version)
#define STAND_IN_EXPORT_OF_THREAD(name, version, function) \
  make_export<PFN_##name##_v##version, function, Needs::kInit>(#name, version)
#define STAND_IN_EXPORT_WITHOUT_INIT(name, version, function) \
  make_export<PFN_##name##_v##version, function, Needs::kNothing>(#name, version)

namespace streampool::stand_in {

inline constexpr int kDeviceCount = 2;

/// State that outlives static destructors, which may still call the driver.
template <typename State>
State& immortal() {
  static auto* const state = new State;
  return *state;
}

/// Held through every call, except while it waits. Work runs without it.
inline std::mutex& driver_mutex() { return immortal<std::mutex>(); }

/// As cuDriverGetVersion gives it.
int posed_version();
bool has_shut_down();
/// From a device's ordinal in this process to the machine's, and back. CUDA_VISIBLE_DEVICES=1,0
/// swaps the two; other values have no effect.
int machine_ordinal(int device);
/// Never 0, and never the same twice.
std::uint64_t unique_number();

/// Ends a call with an error.
struct Refusal {
  CUresult result;
};

inline void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw Refusal{otherwise};
}

/// A place that the caller gave for a result.
template <typename Value>
Value& out(Value* place) {
  require(place != nullptr);
  return *place;
}

inline int valid_device(CUdevice device) {
  require(device >= 0 && device < kDeviceCount, CUDA_ERROR_INVALID_DEVICE);
  return device;
}

struct Context;

struct Thread {
  std::vector<Context*> contexts;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  /// Whether the current call was looked up with CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM.
  bool null_is_per_thread = false;
  bool runs_work = false;
};

/// No two threads ever share one, even after the first has ended. Needs the lock.
Thread& this_thread();

/// A call that needs the device fails while the current context is lost.
enum class Needs { kNothing, kInit, kDevice };

/// What the thread's Interceptor says, if it has one.
CUresult intercept(const char* call);
template <auto Function>
inline const char* exported_name = nullptr;

void begin_call(Needs needs, bool null_is_per_thread);

template <auto Function, Needs Needed, bool NullIsPerThread, typename... Arguments>
CUresult entry_point(Arguments... arguments) {
  if constexpr (Needed != Needs::kNothing) {
    if (const CUresult given = intercept(exported_name<Function>); given != CUDA_SUCCESS) {
      return given;
    }
  }
  const std::lock_guard lock(driver_mutex());
  try {
    begin_call(Needed, NullIsPerThread);
    if constexpr (std::is_void_v<decltype(Function(arguments...))>) {
      Function(arguments...);
      return CUDA_SUCCESS;
    } else {
      return Function(arguments...);
    }
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

struct Export {
  const char* name;
  int version;
  void* legacy;
  void* per_thread;
};

template <typename Typedef, auto Function, Needs Needed>
Export make_export(const char* name, int version) {
  exported_name<Function> = name;
  return [&]<typename Result, typename... Arguments>(Result (*)(Arguments...)) {
    const Typedef legacy = &entry_point<Function, Needed, false, Arguments...>;
    const Typedef per_thread = &entry_point<Function, Needed, true, Arguments...>;
    return Export{name, version, reinterpret_cast<void*>(legacy),
                  reinterpret_cast<void*>(per_thread)};
  }(Function);
}

/// Adds to the table when the library loads.
struct Exports {
  Exports(std::initializer_list<Export> exports);
};

}  // namespace streampool::stand_in
