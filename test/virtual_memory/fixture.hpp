#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "streampool/streampool.hpp"

namespace streampool::test {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;

/// Whether `action` throws an Error with that code, and with `text` in its message.
testing::AssertionResult is_refused(ErrorCode code, std::string_view text,
                                    const std::function<void()>& action);

inline testing::AssertionResult is_invalid(std::string_view text,
                                           const std::function<void()>& action) {
  return is_refused(ErrorCode::invalid_argument, text, action);
}

/// Work that takes long enough for a call that does not wait for it to return first.
class SlowWork {
 public:
  explicit SlowWork(const Queue& queue);

  [[nodiscard]] bool is_done() const { return *is_done_; }

 private:
  std::shared_ptr<std::atomic<bool>> is_done_ = std::make_shared<std::atomic<bool>>(false);
};

/// Device 0 of a backend. Skips the test where there is none, or where it cannot map.
class OnDevice : public testing::TestWithParam<Backend> {
 public:
  static std::string name(const testing::TestParamInfo<Backend>& info) {
    return std::string(to_string(info.param));
  }

 protected:
  void SetUp() override;

  static Device device() { return Device(GetParam()); }
  static Device foreign_device() {
    return Device(GetParam() == Backend::sim ? Backend::host : Backend::sim);
  }

  /// Whether the driver has about `bytes` more in use than when the test began.
  [[nodiscard]] testing::AssertionResult driver_holds(std::size_t bytes) const;

  std::size_t granule = 0;

 private:
  std::size_t used_at_start_ = 0;
};

inline auto all_backends() { return testing::Values(Backend::host, Backend::sim, Backend::cuda); }
inline auto backends_with_bytes() { return testing::Values(Backend::host, Backend::cuda); }

}  // namespace streampool::test
