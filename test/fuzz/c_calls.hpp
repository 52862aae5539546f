// Makes C calls, and holds each to the rules of status.h.
#pragma once

#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "streampool/streampool.h"
#include "test/fuzz/targets.hpp"

namespace streampool::fuzz {

/// A set of statuses.
using Statuses = unsigned;
inline constexpr Statuses kSuccess = 1U << STREAMPOOL_SUCCESS;
inline constexpr Statuses kBadArgument = 1U << STREAMPOOL_ERROR_INVALID_ARGUMENT;
inline constexpr Statuses kBadPointer = 1U << STREAMPOOL_ERROR_INVALID_POINTER;
inline constexpr Statuses kUnsupported = 1U << STREAMPOOL_ERROR_UNSUPPORTED;
inline constexpr Statuses kNoMemory = 1U << STREAMPOOL_ERROR_OUT_OF_MEMORY;

/// The statuses of the calls since this was last cleared.
inline Statuses seen_statuses = 0;

inline bool check_status(streampool_status_t status, Statuses allowed, const char* function) {
  seen_statuses |= 1U << status;
  const std::string_view message = status == STREAMPOOL_SUCCESS ? "" : streampool_last_error();
  if ((allowed & (1U << status)) == 0) {
    require(false, std::string(function) + " may give status " + std::to_string(status), message);
  }
  if (status == STREAMPOOL_SUCCESS) return true;
  const std::string start = std::string(function) + ": ";
  require(message.starts_with(start) && message.size() > start.size(),
          "the last error has the function and the cause", message);
  return false;
}

/// True if the call succeeded. It must give one of the `allowed` statuses.
#define CALL(allowed, function, ...) \
  check_status(streampool_##function(__VA_ARGS__), allowed, "streampool_" #function)

/// For a call that takes these handles: a null one is refused.
template <typename... Handles>
Statuses unless_null(Statuses statuses, const Handles*... handles) {
  return (... && (handles != nullptr)) ? statuses : kBadArgument;
}

/// What `call` puts in its result, which must be null after a failure.
template <typename Pointee, typename Call>
Pointee* result_of(Call call) {
  auto* const unset = reinterpret_cast<Pointee*>(alignof(std::max_align_t));
  Pointee* result = unset;
  const bool has_succeeded = call(&result);
  require(has_succeeded ? result != unset : result == nullptr,
          "a result is set, and null after a failure");
  return result;
}

/// The result of a call whose last argument, which is left out, is a `Pointee**`.
#define MAKE(Pointee, ...) \
  result_of<Pointee>([&](auto** result) { return CALL(__VA_ARGS__, result); })

/// Owns one reference to a handle, or is null.
template <typename Handle, streampool_status_t (*kRelease)(Handle*)>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) kRelease(handle_);
  }

  [[nodiscard]] Handle* get() const { return handle_; }
  void reset(Handle* handle = nullptr) {
    if (Handle* const old = std::exchange(handle_, handle)) {
      require(kRelease(old) == STREAMPOOL_SUCCESS, "a release succeeds");
      seen_statuses |= kSuccess;
    }
  }

 private:
  Handle* handle_ = nullptr;
};

#define OWNED(name) Owned<streampool_##name##_t, streampool_##name##_release>

/// `call` fills a struct that says it has `size` bytes, or refuses to.
template <typename Struct, typename Call>
void check_struct_size(std::size_t size, Call call) {
  constexpr unsigned char kUntouched = 0xA5;
  alignas(Struct) std::array<unsigned char, 2 * sizeof(Struct)> bytes;
  bytes.fill(kUntouched);
  std::memcpy(bytes.data(), &size, sizeof size);
  const bool is_known = size > sizeof size && size <= sizeof(Struct) && size % sizeof size == 0;
  const bool is_filled =
      call(is_known ? kSuccess : kBadArgument, reinterpret_cast<Struct*>(bytes.data()));
  require(std::all_of(bytes.begin() + (is_filled ? size : sizeof size), bytes.end(),
                      [](unsigned char byte) { return byte == kUntouched; }),
          "no more of a struct is written than the caller has");
}

}  // namespace streampool::fuzz
