#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdlib>
#include <string>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {

inline std::string failure_of(const Pool& pool, std::size_t size, const Queue& queue) {
  try {
    pool.deallocate(pool.allocate(size, queue), queue);
  } catch (const OutOfMemory& failure) {
    return failure.what();
  }
  return "it fitted";
}

/// Two simulated queues, whose work stays pending until they are synchronized.
class OnSim : public testing::Test {
 protected:
  void SetUp() override { unsetenv("STREAMPOOL_CONF"); }

  /// Allocates and frees `count` blocks together.
  void cycle(const Pool& pool, std::size_t size, std::size_t count = 1) const {
    std::vector<Buffer> blocks(count);
    for (Buffer& block : blocks) block = Buffer(pool, size, a);
  }

  const Device device{Backend::sim};
  const Queue a{device};
  const Queue b{device};
};

}  // namespace streampool::test
