// Each of these throws a Failure of one cause, with a formatted message.
#pragma once

#include <fmt/core.h>

#include "pool/base/failure.hpp"

namespace streampool {

template <typename... Values>
[[noreturn]] void throw_invalid(fmt::format_string<Values&...> text, Values&&... values) {
  throw engine::Failure(engine::Failure::Cause::kInvalidArgument, fmt::format(text, values...));
}

template <typename... Values>
[[noreturn]] void throw_unsupported(fmt::format_string<Values&...> text, Values&&... values) {
  throw engine::Failure(engine::Failure::Cause::kUnsupported, fmt::format(text, values...));
}

template <typename... Values>
[[noreturn]] void throw_unavailable(fmt::format_string<Values&...> text, Values&&... values) {
  throw engine::Failure(engine::Failure::Cause::kUnavailable, fmt::format(text, values...));
}

template <typename... Values>
[[noreturn]] void throw_driver_failure(fmt::format_string<Values&...> text, Values&&... values) {
  throw engine::Failure(engine::Failure::Cause::kDriver, fmt::format(text, values...));
}

}  // namespace streampool
