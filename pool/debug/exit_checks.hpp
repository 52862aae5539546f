// Default pools are never dropped, so their last checks and their leaks wait for the exit.
#pragma once

#include <string_view>

#include "pool/provider/backend.hpp"

namespace streampool::engine {

class CheckedAtExit {
 public:
  /// Checks all memory that it can now, and releases none.
  virtual void check_all() = 0;
  /// Of the live blocks that no earlier call has reported.
  virtual void report_leaks(std::string_view occasion) = 0;

 protected:
  ~CheckedAtExit() = default;
};

/// With a null `backend` the pool's memory is not looked at.
void add_exit_checks(CheckedAtExit& pool, Backend* backend);
/// Waits for any that are under way.
void remove_exit_checks(CheckedAtExit& pool) noexcept;

}  // namespace streampool::engine
