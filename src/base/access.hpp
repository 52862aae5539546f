#pragma once

#include <memory>
#include <utility>

namespace streampool::detail {

/// The public handles' friend: it gets the state of one, or makes one from a state.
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
