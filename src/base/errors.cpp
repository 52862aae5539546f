#include "src/base/errors.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "streampool/log.hpp"

namespace streampool::detail {

void throw_public(const engine::Failure& failure) {
  using Cause = engine::Failure::Cause;
  if (failure.cause() == Cause::kOutOfMemory) throw OutOfMemory(failure.what());
  using enum ErrorCode;
  // In the order of the other causes.
  constexpr std::array kCodes{invalid_argument, invalid_pointer, unavailable, unsupported, driver};
  static_assert(kCodes[static_cast<std::size_t>(Cause::kDriver)] == driver);
  throw Error(kCodes.at(static_cast<std::size_t>(failure.cause())), failure.what());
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
