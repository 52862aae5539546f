// Where failures go that no caller can be told of.
#pragma once

#include <exception>
#include <functional>
#include <string_view>

namespace streampool::engine {

using LogSink = std::function<void(std::string_view)>;

/// An empty one stands for stderr.
void set_log_sink(LogSink sink);
void log_failure(std::string_view doing, const std::exception& failure) noexcept;

/// Runs `call` where nothing may be thrown.
template <typename Call>
void logging_failure(std::string_view doing, Call call) noexcept {
  try {
    call();
  } catch (const std::exception& failure) {
    log_failure(doing, failure);
  }
}

}  // namespace streampool::engine
