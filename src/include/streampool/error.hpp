#pragma once

#include <new>
#include <stdexcept>
#include <string>

#include "streampool/export.h"

namespace streampool {

/// With the numbers of the C API's statuses.
enum class ErrorCode {
  invalid_argument = 1,  ///< A bad alignment, knob or ordinal, or a queue of another device.
  invalid_pointer,       ///< A double, interior or foreign free, or a stale export.
  unavailable,           ///< No driver or no device.
  unsupported,           ///< The device cannot do this.
  driver,                ///< A driver call failed.
};

/// Every failure but a lack of memory. A call that is refused changes nothing.
class STREAMPOOL_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// A request that cannot be met. The pool stays usable.
class STREAMPOOL_API OutOfMemory : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it is a member.
  explicit OutOfMemory(const std::string& message) : message_(message) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

}  // namespace streampool
