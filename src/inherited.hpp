// What a forked child does with its parent's objects: it frees and drops them without a touch, and
// refuses to use them.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "pool/base/fork.hpp"
#include "streampool/device.hpp"

namespace streampool::detail {

/// `what` is such as "the pool".
[[noreturn]] void reject_inherited(std::string_view what);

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

/// Like make_shared, but a forked child does not run the destructor.
template <typename State, typename... Arguments>
std::shared_ptr<State> make_state(Arguments&&... arguments) {
  return std::allocate_shared<State>(StateAllocator<State>(),
                                     std::forward<Arguments>(arguments)...);
}

/// No driver survives a fork, so each serves only the process that started it.
class Drivers {
 public:
  /// Comes before any call that may start the backend's driver. Throws if that is inherited.
  static void claim(Backend backend) {
    if (backend != Backend::host && backend != Backend::custom && !use_of(backend).claim()) {
      reject(backend);
    }
  }
  static bool is_inherited(Backend backend) { return use_of(backend).is_inherited(); }

 private:
  [[noreturn]] static void reject(Backend backend);
  static engine::FirstUse& use_of(Backend backend) {
    return uses.at(static_cast<std::size_t>(backend));
  }

  static inline constinit std::array<engine::FirstUse,
                                     static_cast<std::size_t>(Backend::custom) + 1>
      uses{};
};

}  // namespace streampool::detail
