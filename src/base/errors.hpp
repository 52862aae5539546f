// How the engine's failures reach users.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "pool/base/failure.hpp"
#include "pool/base/log.hpp"
#include "streampool/error.hpp"

namespace streampool::detail {

[[noreturn]] void throw_public(const engine::Failure& failure);

/// Runs `call`, and turns the engine's exception into the public one.
template <typename Call>
decltype(auto) translate_errors(Call call) {
  try {
    return call();
  } catch (const engine::Failure& failure) {
    throw_public(failure);
  }
}

template <typename... Values>
[[noreturn]] void throw_error(ErrorCode code, fmt::format_string<Values...> cause,
                              Values&&... values) {
  throw Error(code, fmt::format(cause, std::forward<Values>(values)...));
}

template <typename... Values>
[[noreturn]] void throw_out_of_memory(fmt::format_string<Values...> cause, Values&&... values) {
  throw OutOfMemory(fmt::format(cause, std::forward<Values>(values)...));
}

[[noreturn]] void reject_argument(const std::string& cause);
template <typename First, typename... Rest>
[[noreturn]] void reject_argument(fmt::format_string<First, Rest...> cause, First&& first,
                                  Rest&&... rest) {
  reject_argument(fmt::format(cause, std::forward<First>(first), std::forward<Rest>(rest)...));
}
/// For a value that is none of an enum's.
[[noreturn]] void reject_enum(std::string_view what, int value);

template <typename... Values>
[[noreturn]] void reject_unsupported(fmt::format_string<Values...> cause, Values&&... values) {
  throw_error(ErrorCode::unsupported, cause, std::forward<Values>(values)...);
}

/// `rows` has one for each value of an enum, in their order. Throws for any other value.
template <typename Enum, typename Rows>
const auto& row_for(std::string_view what, Enum value, const Rows& rows) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= rows.size()) reject_enum(what, static_cast<int>(value));
  return rows[index];
}

/// Throws the engine's kDriver, naming the system call and errno's meaning.
[[noreturn]] void fail_with_errno(const char* call);

using engine::log_failure;
using engine::logging_failure;

}  // namespace streampool::detail
