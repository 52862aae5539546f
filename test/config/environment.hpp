#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "test/trace/scratch_file.hpp"

namespace streampool::test {

inline constexpr const char* kConf = "STREAMPOOL_CONF";
inline constexpr const char* kConfFile = "STREAMPOOL_CONF_FILE";
inline constexpr const char* kUr = "UR_L0_USM_ALLOCATOR";
inline constexpr const char* kOldUr = "SYCL_PI_LEVEL_ZERO_USM_ALLOCATOR";
inline constexpr const char* kUrOff = "UR_L0_DISABLE_USM_ALLOCATOR";

/// A test starts with no variable that gives knobs.
class CleanEnvironment : public testing::Test {
 protected:
  CleanEnvironment() {
    for (const char* name : {kConf, kConfFile, kUr, kOldUr, kUrOff}) unsetenv(name);
  }

  static void set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), /*replace=*/1);
  }

  /// Gives the file's path.
  static std::string set_file(std::string_view content) {
    std::string path = scratch_file(content, "Pool.conf");
    set(kConfFile, path);
    return path;
  }
};

}  // namespace streampool::test
