#pragma once

#include <memory>
#include <utility>

namespace streampool::detail {

/// The library's way between handles and states.
struct Access {
  template <typename Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }

  template <typename Handle, typename State>
  static Handle handle(std::shared_ptr<State> state) {
    return Handle(std::move(state));
  }
};

}  // namespace streampool::detail
