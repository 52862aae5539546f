#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

#include "streampool/streampool.hpp"
#include "test/support/driver_usage.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {

/// Work that takes long enough for a call that does not wait for it to return first.
class SlowWork {
 public:
  explicit SlowWork(const Queue& queue);

  [[nodiscard]] bool is_done() const { return *is_done_; }

 private:
  std::shared_ptr<std::atomic<bool>> is_done_ = std::make_shared<std::atomic<bool>>(false);
};

/// Also skips the test where the device cannot map.
class OnDevice : public OnBackend {
 protected:
  void SetUp() override;

  /// Whether the driver has about `bytes` more in use than when the test began.
  [[nodiscard]] testing::AssertionResult driver_holds(std::size_t bytes) const {
    return usage_->is_about(bytes);
  }

  std::size_t granule = 0;

 private:
  std::optional<DriverUsage> usage_;
};

}  // namespace streampool::test
