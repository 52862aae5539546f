#pragma once

#include <string>
#include <string_view>

#include "src/trace/reader.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::trace {

inline std::string refusal_of_path(const std::string& path, const Limits& limits = {}) {
  try {
    read_trace(path, limits);
  } catch (const TraceError& error) {
    return error.what();
  }
  return "accepted";
}

inline std::string refusal(std::string_view content, const Limits& limits = {}) {
  return refusal_of_path(test::scratch_file(content), limits);
}

}  // namespace streampool::trace
