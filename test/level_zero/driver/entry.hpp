// Turns the driver's functions into entries of the loader's tables.
#pragma once

#include <level_zero/ze_ddi.h>

#include <algorithm>
#include <tuple>
#include <type_traits>

#include "test/level_zero/driver/state.hpp"

namespace streampool::test::ze {

/// Dies if another thread holds one for the same handle.
class SoleCaller {
 public:
  explicit SoleCaller(const void* handle);
  SoleCaller(const SoleCaller&) = delete;
  SoleCaller& operator=(const SoleCaller&) = delete;
  ~SoleCaller();

 private:
  const void* handle_;
};

template <auto Function>
struct Entry;

template <typename Result, typename... Arguments, Result (*Function)(Arguments...)>
struct Entry<Function> {
  static ze_result_t call(Arguments... arguments) noexcept {
    const std::scoped_lock lock(state().mutex);
    try {
      if constexpr (std::is_void_v<Result>) {
        Function(arguments...);
        return ZE_RESULT_SUCCESS;
      } else {
        return Function(arguments...);
      }
    } catch (const Error& error) {
      return error.result;
    }
  }

  static ze_result_t call_alone(Arguments... arguments) noexcept {
    // Before the mutex, which would put simultaneous calls in order.
    const SoleCaller caller(std::get<0>(std::tie(arguments...)));
    return call(arguments...);
  }
};

template <auto Function>
inline constexpr auto kEntry = &Entry<Function>::call;
/// For a function that threads must not call at once with the same first argument.
template <auto Function>
inline constexpr auto kSoleEntry = &Entry<Function>::call_alone;

/// Answers a query by count and array, calling `write(element, index)` for each element asked for.
template <typename T, typename Write>
void enumerate(std::size_t available, std::uint32_t* count, T* elements, Write write) {
  const bool wants_count = *not_null(count) == 0;
  *count = wants_count ? available : std::min<std::size_t>(*count, available);
  if (wants_count || elements == nullptr) return;
  for (std::uint32_t index = 0; index < *count; ++index) write(elements[index], index);
}

/// Null if the driver offers no function of the name.
void* find_import_function(const char* name);

}  // namespace streampool::test::ze
