// A forked child may free and drop its parent's objects, which does nothing, but not use them.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "pool/base/fork.hpp"
#include "src/base/errors.hpp"

namespace streampool::detail {

/// `what` is such as "the pool".
[[noreturn, gnu::noinline]] inline void reject_inherited(std::string_view what) {
  throw Error(ErrorCode::unavailable,
              fmt::format("{} is the parent process's: a forked child can only free its blocks and "
                          "drop its handles",
                          what));
}

template <typename T>
class StateAllocator {
 public:
  using value_type = T;

  StateAllocator() = default;
  template <typename U>
  explicit StateAllocator(const StateAllocator<U>& other) : origin_(other.origin()) {}

  T* allocate(std::size_t count) { return std::allocator<T>().allocate(count); }
  void deallocate(T* memory, std::size_t count) { std::allocator<T>().deallocate(memory, count); }
  template <typename U>
  void destroy(U* state) {
    if (!origin_.is_inherited()) std::destroy_at(state);
  }

  [[nodiscard]] engine::Origin origin() const { return origin_; }
  bool operator==(const StateAllocator& /*other*/) const { return true; }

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
