#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace streampool::trace {

/// A file that is no valid trace. From `read_trace`, the message is "FILE:LINE: cause".
class TraceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  template <typename First, typename... Rest>
  TraceError(fmt::format_string<First, Rest...> cause, First&& first, Rest&&... rest)
      : runtime_error(fmt::format(cause, std::forward<First>(first), std::forward<Rest>(rest)...)) {
  }
};

/// A file's text as a message shows it: in quotes, cut short, and with invisible bytes spelt out.
std::string quote(std::string_view text);

}  // namespace streampool::trace
