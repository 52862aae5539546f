// The three ways in which a call fails.
#pragma once

#include <level_zero/ze_api.h>

#include <cstddef>

namespace streampool::test::ze {

/// Thrown inside the driver, and returned at its edge.
struct Error {
  ze_result_t result;
};

/// A correct program may get this answer, as when memory runs out or a feature is missing.
[[noreturn]] void refuse(ze_result_t result, const char* cause);
/// The program broke a rule for which there is an error.
[[noreturn]] void reject(ze_result_t result, const char* cause);
/// The program broke a rule for which there is none.
[[noreturn]] void die(const char* cause);

std::size_t violation_count();

inline void require(bool holds, ze_result_t result, const char* cause) {
  if (!holds) reject(result, cause);
}

inline void require(bool holds, const char* cause) {
  if (!holds) die(cause);
}

inline void require_flags(std::size_t flags, std::size_t known) {
  require((flags & ~known) == 0, ZE_RESULT_ERROR_INVALID_ENUMERATION, "a flag is unknown");
}

template <typename T>
T* not_null(T* pointer) {
  require(pointer != nullptr, ZE_RESULT_ERROR_INVALID_NULL_POINTER, "a pointer is null");
  return pointer;
}

/// A descriptor, or a structure of properties.
template <typename T>
T& typed(T* structure, ze_structure_type_t type) {
  require(not_null(structure)->stype == type, "a structure has the wrong stype");
  return *structure;
}

}  // namespace streampool::test::ze
