// Errors as they cross between the library and SYCL. Not for direct use.
#pragma once

#include <array>
#include <cstdio>
#include <exception>
#include <string>
#include <sycl/sycl.hpp>

#include "streampool/error.hpp"

namespace streampool::sycl_ext::detail {

namespace intel = ::sycl::ext::oneapi::experimental;

[[noreturn]] inline void fail(sycl::errc code, const std::string& message) {
  throw sycl::exception(sycl::make_error_code(code), "streampool: " + message);
}

inline sycl::errc to_sycl(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_pointer:
      return sycl::errc::invalid;
    case ErrorCode::unsupported:
      return sycl::errc::feature_not_supported;
    default:
      return sycl::errc::runtime;
  }
}

/// Runs `call`, and throws the library's errors as SYCL's.
template <typename Call>
decltype(auto) with_sycl_errors(Call call) {
  try {
    return call();
  } catch (const OutOfMemory& failure) {
    fail(sycl::errc::memory_allocation, failure.what());
  } catch (const Error& failure) {
    fail(to_sycl(failure.code()), failure.what());
  }
}

/// Runs `call` as a callback of backend.h, whose result is null or the cause of its failure.
template <typename Call>
const char* as_callback(Call call) noexcept {
  // Of a fixed size, so that a lack of memory can be told too.
  static thread_local std::array<char, 1024> message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& failure) {
    std::snprintf(message.data(), message.size(), "%s", failure.what());
    return message.data();
  }
}

}  // namespace streampool::sycl_ext::detail
