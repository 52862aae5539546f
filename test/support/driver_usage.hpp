#pragma once

#include <gtest/gtest.h>

#include <cstddef>

#include "streampool/device.hpp"

namespace streampool::test {

/// The memory that the driver has handed out since this was made. On the host it sees only mapped
/// pages. On CUDA it sees other processes too, so tag the target exclusive.
class DriverUsage {
 public:
  explicit DriverUsage(const Device& device);

  [[nodiscard]] std::ptrdiff_t bytes() const;
  [[nodiscard]] testing::AssertionResult is_about(std::size_t expected) const;

 private:
  Device device_;
  std::size_t used_at_start_;
};

}  // namespace streampool::test
