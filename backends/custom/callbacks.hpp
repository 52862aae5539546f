#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "backends/custom/types.hpp"
#include "streampool/backend.h"

namespace streampool::custom {

/// A program's callbacks, checked, and its state. Where it has no queues, those callbacks are
/// stand-ins for which all work is finished at once.
class Callbacks {
 public:
  /// Throws kInvalidArgument, naming what is wrong with `ops`.
  Callbacks(const streampool_backend_ops_t& ops, void* state);
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;
  ~Callbacks();

  /// From now on, the state is released with this object.
  void take_state() noexcept { owns_state_ = true; }

  [[nodiscard]] const streampool_backend_ops_t& ops() const { return ops_; }
  [[nodiscard]] void* state() const { return state_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Use STREAMPOOL_CALL_BACK.
  template <typename Callback, typename... Arguments>
  void call(std::string_view callback_name, Callback callback, Arguments... arguments) const {
    if (const char* const message = callback(state_, arguments...)) fail(callback_name, message);
  }
  [[noreturn]] void fail(std::string_view callback_name, std::string_view cause) const;
  /// Fails unless the engine can use the addresses that the callback gave.
  void check_addresses(std::string_view callback_name, Extent given, std::size_t alignment) const;

 private:
  const streampool_backend_ops_t ops_;
  void* const state_;
  const std::string name_;
  bool owns_state_ = false;
};

}  // namespace streampool::custom

/// Throws kDriver, with the callback's name and message, if it fails.
#define STREAMPOOL_CALL_BACK(callbacks, member, ...) \
  (callbacks).call(#member, (callbacks).ops().member, __VA_ARGS__)
