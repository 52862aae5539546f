#pragma once

#include <utility>

#include "pool/log.hpp"

namespace streampool::engine {

/// Takes a step back at the end of the scope, unless it is kept.
template <typename Action>
class Undo {
 public:
  explicit Undo(Action action) : action_(std::move(action)) {}
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;

  ~Undo() {
    if (!is_kept_) logging_failure("cleaning up", [&] { action_(); });
  }

  void keep() { is_kept_ = true; }

 private:
  Action action_;
  bool is_kept_ = false;
};

}  // namespace streampool::engine
