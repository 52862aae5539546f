// A forked child may free and drop its parent's objects, which does nothing, but not use them.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "pool/base/fork.hpp"
#include "src/base/errors.hpp"

namespace streampool::detail {

/// `what` is such as "the pool".
[[noreturn, gnu::noinline]] inline void reject_inherited(std::string_view what) {
  throw_error(ErrorCode::unavailable,
              "{} is the parent process's: a forked child can only free its blocks and "
              "drop its handles",
              what);
}

/// Skips the destructor in a forked child.
template <typename T>
class StateAllocator : public std::allocator<T> {
 public:
  StateAllocator() = default;
  template <typename U>
  explicit StateAllocator(const StateAllocator<U>& other) : origin_(other.origin()) {}

  template <typename U>
  void destroy(U* state) {
    if (!origin_.is_inherited()) std::destroy_at(state);
  }

  [[nodiscard]] engine::Origin origin() const { return origin_; }

 private:
  engine::Origin origin_;
};

/// Like make_shared, but it throws the public errors, and a forked child does not run the
/// destructor.
template <typename State, typename... Arguments>
std::shared_ptr<State> make_state(Arguments&&... arguments) {
  return translate_errors([&] {
    return std::allocate_shared<State>(StateAllocator<State>(),
                                       std::forward<Arguments>(arguments)...);
  });
}

}  // namespace streampool::detail
