#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <string>

#include "streampool/device.hpp"

namespace streampool::test {

inline constexpr std::size_t kKibibyte = std::size_t{1} << 10;
inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;
inline constexpr std::size_t kGibibyte = std::size_t{1} << 30;

/// Marks the test as skipped where the backend has no device.
void need_device(Backend backend);

/// Device 0 of a backend. Skips the test where there is none.
class OnBackend : public testing::TestWithParam<Backend> {
 public:
  static std::string name(const testing::TestParamInfo<Backend>& info) {
    return std::string(to_string(info.param));
  }

 protected:
  void SetUp() override { need_device(GetParam()); }

  static Device device() { return Device(GetParam()); }
  static Device foreign_device() {
    return Device(GetParam() == Backend::sim ? Backend::host : Backend::sim);
  }
};

inline auto all_backends() { return testing::Values(Backend::host, Backend::sim, Backend::cuda); }
inline auto backends_with_bytes() { return testing::Values(Backend::host, Backend::cuda); }

}  // namespace streampool::test
