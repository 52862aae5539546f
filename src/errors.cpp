#include "src/errors.hpp"

#include <cstdio>

namespace streampool::detail {
namespace {

ErrorCode to_code(engine::Failure::Cause cause) {
  using Cause = engine::Failure::Cause;
  switch (cause) {
    case Cause::kInvalidArgument:
      return ErrorCode::invalid_argument;
    case Cause::kInvalidPointer:
      return ErrorCode::invalid_pointer;
    case Cause::kUnavailable:
      return ErrorCode::unavailable;
    case Cause::kUnsupported:
      return ErrorCode::unsupported;
    case Cause::kDriver:
      break;
  }
  return ErrorCode::driver;
}

}  // namespace

void throw_public(const engine::Failure& failure) {
  throw Error(to_code(failure.cause()), failure.what());
}

void log_failure(std::string_view doing, const std::exception& failure) noexcept {
  // Not fmt, which throws when stderr is closed.
  (void)std::fprintf(stderr, "streampool: %.*s: %s\n", static_cast<int>(doing.size()), doing.data(),
                     failure.what());
}

}  // namespace streampool::detail
