#include "src/c_api/calls.hpp"

#include <array>
#include <cstdio>
#include <exception>
#include <string>

#include "src/base/errors.hpp"
#include "streampool/log.hpp"

namespace streampool::c_api {
namespace {

// An array takes no allocation to fill, and serves static destructors too. The longest message, for
// a lack of memory, has under 8 KiB.
thread_local constinit std::array<char, 8192> last_error{};

static_assert(static_cast<int>(ErrorCode::invalid_argument) == STREAMPOOL_ERROR_INVALID_ARGUMENT &&
              static_cast<int>(ErrorCode::driver) == STREAMPOOL_ERROR_DRIVER);

}  // namespace

streampool_status_t report_exception(const char* function) noexcept {
  const auto report = [&](streampool_status_t status, const char* cause) {
    (void)std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
    return status;
  };
  try {
    return detail::translate_errors([]() -> streampool_status_t { throw; });
  } catch (const Error& error) {
    return report(static_cast<streampool_status_t>(error.code()), error.what());
  } catch (const std::bad_alloc& failure) {
    return report(STREAMPOOL_ERROR_OUT_OF_MEMORY, failure.what());
  } catch (const CallbackFailure& failure) {
    return failure.status;
  } catch (const std::exception& failure) {
    return report(STREAMPOOL_ERROR_UNKNOWN, failure.what());
  } catch (...) {
    return report(STREAMPOOL_ERROR_UNKNOWN, "an exception of an unknown type");
  }
}

void reject_null(const char* what) { detail::reject_argument("{} is null", what); }

void check_struct_size(std::size_t given, std::size_t known) {
  if (given > known) {
    detail::reject_argument(
        "struct_size is {}, but this library's struct has {} bytes: it is from a newer "
        "version, or was not set",
        given, known);
  }
  if (given <= sizeof(std::size_t) || given % alignof(std::size_t) != 0) {
    detail::reject_argument(
        "struct_size is {}, which no version has: set it to the struct's sizeof", given);
  }
}

char* new_text(std::string_view text) {
  auto* const copy = new char[text.size() + 1];
  copy[text.copy(copy, text.size())] = '\0';
  return copy;
}

}  // namespace streampool::c_api

const char* streampool_last_error() { return streampool::c_api::last_error.data(); }

void streampool_free_text(char* text) { delete[] text; }

streampool_status_t streampool_set_log_callback(streampool_log_callback_t callback, void* context) {
  return streampool::c_api::guarded([&] {
    if (callback == nullptr) return streampool::set_log_callback({});
    streampool::set_log_callback(
        [=](std::string_view message) { callback(std::string(message).c_str(), context); });
  });
}
