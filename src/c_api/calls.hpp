// What each C function is made of: checked arguments in, a status out. A typical one is
//
//   streampool_status_t streampool_pool_limit(streampool_pool_t* pool, size_t* limit) {
//     return returning(limit, [&] { return use(pool).limit(); });
//   }
#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "streampool/status.h"

namespace streampool::c_api {

/// For a catch block: makes the exception the thread's message, and gives its status.
streampool_status_t report_exception(const char* function) noexcept;

/// Ends a call with a callback's status, and leaves the thread's message to that callback.
struct CallbackFailure {
  streampool_status_t status;
};

[[noreturn]] void reject_null(const char* what);
void check_struct_size(std::size_t given, std::size_t known);

/// For streampool_free_text.
char* new_text(std::string_view text);

inline std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

template <typename Pointer>
Pointer required(Pointer pointer, const char* what) {
  if (pointer == nullptr) [[unlikely]] {
    reject_null(what);
  }
  return pointer;
}

/// The caller's place for a result. A pointer there is null until the call succeeds.
template <typename Value>
Value& result(Value* place) {
  required(place, "the place for a result");
  if constexpr (std::is_pointer_v<Value>) *place = nullptr;
  return *place;
}

/// Runs the body of a C function.
template <typename Call>
streampool_status_t guarded(Call call, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    call();
    return STREAMPOOL_SUCCESS;
  } catch (...) {
    return report_exception(function);
  }
}

/// For a body with one result. It does not run if there is no place for that.
template <typename Value, typename Call>
streampool_status_t returning(Value* place, Call call,
                              const char* function = __builtin_FUNCTION()) noexcept {
  return guarded(
      [&] {
        Value& checked = result(place);
        checked = call();
      },
      function);
}

/// The same for a struct that can grow, of which the caller may know only the first fields.
template <typename Struct, typename Call>
streampool_status_t filling(Struct* place, Call call,
                            const char* function = __builtin_FUNCTION()) noexcept {
  return guarded(
      [&] {
        const std::size_t size = result(place).struct_size;
        check_struct_size(size, sizeof(Struct));
        Struct whole = call();
        whole.struct_size = size;
        std::memcpy(place, &whole, size);
      },
      function);
}

}  // namespace streampool::c_api
