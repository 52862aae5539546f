#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <string_view>

namespace streampool::test {

/// Writes `content` to `name` in the test's own folder, and gives the path.
inline std::string scratch_file(std::string_view content, std::string_view name = "trace.csv") {
  std::string path = testing::TempDir().append(name);
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

}  // namespace streampool::test
