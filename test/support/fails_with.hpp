#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "pool/base/failure.hpp"

namespace streampool::test {

/// Whether `action` throws a Failure with that cause, and with `text` in its message.
inline testing::AssertionResult fails_with(engine::Failure::Cause cause, std::string_view text,
                                           const std::function<void()>& action) {
  try {
    action();
  } catch (const engine::Failure& failure) {
    if (failure.cause() == cause &&
        std::string_view(failure.what()).find(text) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "it threw cause " << static_cast<int>(failure.cause()) << ": " << failure.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

}  // namespace streampool::test
