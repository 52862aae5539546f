#include "src/base/errors.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "streampool/log.hpp"

namespace streampool::detail {

void throw_public(const engine::Failure& failure) {
  using enum engine::Failure::Cause;
  switch (failure.cause()) {
    case kInvalidArgument:
      throw Error(ErrorCode::invalid_argument, failure.what());
    case kInvalidPointer:
      throw Error(ErrorCode::invalid_pointer, failure.what());
    case kUnavailable:
      throw Error(ErrorCode::unavailable, failure.what());
    case kUnsupported:
      throw Error(ErrorCode::unsupported, failure.what());
    case kOutOfMemory:
      throw OutOfMemory(failure.what());
    case kDriver:
      break;
  }
  throw Error(ErrorCode::driver, failure.what());
}

void reject_argument(const std::string& cause) { throw Error(ErrorCode::invalid_argument, cause); }

void reject_enum(std::string_view what, int value) {
  reject_argument("there is no {} number {}", what, value);
}

void fail_with_errno(const char* call) {
  const std::string reason = std::generic_category().message(errno);
  throw engine::Failure(engine::Failure::Cause::kDriver,
                        fmt::format("{} failed: {}", call, reason));
}

}  // namespace streampool::detail

void streampool::set_log_callback(std::function<void(std::string_view)> callback) {
  engine::set_log_sink(std::move(callback));
}
