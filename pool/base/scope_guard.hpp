#pragma once

#include <utility>

#include "pool/base/log.hpp"

namespace streampool::engine {

/// Runs an action at the end of the scope, unless it is dismissed. What that throws is logged.
template <typename Action>
class ScopeGuard {
 public:
  explicit ScopeGuard(Action action) : action_(std::move(action)) {}
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;

  ~ScopeGuard() {
    if (!is_dismissed_) logging_failure("cleaning up", [&] { action_(); });
  }

  void dismiss() { is_dismissed_ = true; }

 private:
  Action action_;
  bool is_dismissed_ = false;
};

}  // namespace streampool::engine
