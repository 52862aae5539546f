#pragma once

#include <exception>
#include <utility>

namespace streampool::engine {

/// Takes a step back at the end of the scope, unless it is kept.
template <typename Action>
class Undo {
 public:
  explicit Undo(Action action) : action_(std::move(action)) {}
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;

  ~Undo() {
    try {
      if (!is_kept_) action_();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The caller hears of the first failure, which led here.
    }
  }

  void keep() { is_kept_ = true; }

 private:
  Action action_;
  bool is_kept_ = false;
};

}  // namespace streampool::engine
