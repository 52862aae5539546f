#pragma once

#include <stdexcept>
#include <string>

namespace streampool::engine {

/// What the engine and the backends throw. A lack of memory for blocks is a return value instead:
/// kOutOfMemory is for a queue, an event or an import.
class Failure : public std::runtime_error {
 public:
  enum class Cause {
    kInvalidArgument,
    kInvalidPointer,
    kUnavailable,
    kUnsupported,
    kDriver,
    kOutOfMemory
  };

  Failure(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}

  [[nodiscard]] Cause cause() const noexcept { return cause_; }

 private:
  Cause cause_;
};

}  // namespace streampool::engine
