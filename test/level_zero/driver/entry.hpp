// Turns the driver's functions into entries of the loader's tables.
#pragma once

#include <level_zero/ze_ddi.h>

#include <algorithm>
#include <tuple>
#include <type_traits>

#include "test/level_zero/driver/faults.hpp"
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

/// The name of a function in the specification, as a template's argument.
template <std::size_t Size>
struct Name {
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for the literal.
  constexpr Name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }

  char text[Size]{};
};

template <auto Function, Name Call>
struct Entry;

template <typename Result, typename... Arguments, Result (*Function)(Arguments...), Name Call>
struct Entry<Function, Call> {
  static ze_result_t call(Arguments... arguments) noexcept {
    const std::scoped_lock lock(state().mutex);
    try {
      strike(Call.text);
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

template <auto Function, Name Call>
inline constexpr auto kEntry = &Entry<Function, Call>::call;
/// For a function that threads must not call at once with the same first argument.
template <auto Function, Name Call>
inline constexpr auto kSoleEntry = &Entry<Function, Call>::call_alone;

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
