#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {

inline auto every_backend() {
  return testing::Values(Backend::host, Backend::sim, Backend::cuda, Backend::level_zero);
}
inline auto only(Backend backend) { return testing::Values(backend); }

inline bool is_on_stand_in() { return std::getenv("CUDA_STAND_IN_VERSION") != nullptr; }

/// Each EXPECT_EXIT runs in a new program, which has not used the library or any driver.
class InNewProgram : public OnBackend {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    if (!testing::internal::InDeathTestChild()) OnBackend::SetUp();
  }

  /// Such a program prints no failure, so its status has to tell.
  [[noreturn]] static void exit_with_verdict() { std::exit(HasFailure() ? 1 : 0); }
};

}  // namespace streampool::test
