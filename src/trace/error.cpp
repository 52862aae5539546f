#include "src/trace/error.hpp"

#include <fmt/core.h>

#include <cstddef>

namespace streampool::trace {

std::string quote(std::string_view text) {
  constexpr std::size_t kShownBytes = 60;
  std::string shown;
  for (const char byte : text.substr(0, kShownBytes)) {
    if (byte >= ' ' && byte <= '~') {
      shown += byte;
    } else {
      shown += fmt::format("\\x{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return fmt::format("\"{}{}\"", shown, text.size() > kShownBytes ? "..." : "");
}

}  // namespace streampool::trace
