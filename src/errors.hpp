// How the engine's failures reach users.
#pragma once

#include <string>
#include <string_view>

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

[[noreturn]] void reject_argument(const std::string& cause);
/// For a value that is none of an enum's.
[[noreturn]] void reject_enum(std::string_view what, int value);

using engine::log_failure;
using engine::logging_failure;

}  // namespace streampool::detail
