// What only the stand-in can do. A test looks these up like any driver function, and finds none in
// a real driver.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace streampool::stand_in {

/// Hears of each call before the call has any effect. Any result but success is what the call
/// returns instead. It runs without the stand-in's lock.
using Interceptor = CUresult (*)(const char* call);

/// For the calling thread. Null removes it.
using Intercept = CUresult (*)(Interceptor interceptor);
inline constexpr const char* kIntercept = "standInIntercept";

/// As when a kernel faults: the context's pending work never runs, and every later call in it gives
/// `error`, but for those that only get or set the thread's own state.
using LoseContext = CUresult (*)(CUcontext context, CUresult error);
inline constexpr const char* kLoseContext = "standInLoseContext";

/// Those of the whole process.
struct Objects {
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t pages = 0;
  std::size_t reservations = 0;
  /// Allocations, mappings and registered ranges.
  std::size_t regions = 0;
  std::size_t user_objects = 0;

  friend bool operator==(const Objects&, const Objects&) = default;
};

using CountObjects = CUresult (*)(Objects* objects);
inline constexpr const char* kCountObjects = "standInCountObjects";

inline constexpr int kControlVersion = 12000;

}  // namespace streampool::stand_in
