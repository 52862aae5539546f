// How the engine's failures reach users.
#pragma once

#include <exception>
#include <string_view>

#include "pool/failure.hpp"
#include "streampool/error.hpp"

namespace streampool::detail {

[[noreturn]] void throw_public(const engine::Failure& failure);

/// Runs `call`, and turns the engine's exception into the public one.
template <typename Call>
decltype(auto) publicly(Call call) {
  try {
    return call();
  } catch (const engine::Failure& failure) {
    throw_public(failure);
  }
}

void log_failure(std::string_view doing, const std::exception& failure) noexcept;

/// Runs `call` where nothing may be thrown, and writes a failure to stderr.
template <typename Call>
void logging_failure(std::string_view doing, Call call) noexcept {
  try {
    call();
  } catch (const std::exception& failure) {
    log_failure(doing, failure);
  }
}

}  // namespace streampool::detail
