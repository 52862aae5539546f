#include "src/errors.hpp"

#include <fmt/core.h>

#include <utility>

#include "streampool/log.hpp"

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
    case Cause::kOutOfMemory:
      break;
  }
  return ErrorCode::driver;
}

}  // namespace

void throw_public(const engine::Failure& failure) {
  if (failure.cause() == engine::Failure::Cause::kOutOfMemory) throw OutOfMemory(failure.what());
  throw Error(to_code(failure.cause()), failure.what());
}

void reject_argument(const std::string& cause) { throw Error(ErrorCode::invalid_argument, cause); }

void reject_enum(std::string_view what, int value) {
  reject_argument(fmt::format("there is no {} number {}", what, value));
}

}  // namespace streampool::detail

void streampool::set_log_callback(std::function<void(std::string_view)> callback) {
  engine::set_log_sink(std::move(callback));
}
