#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "streampool/error.hpp"

namespace streampool::test {

/// Whether `action` throws an Error with that code, and with `text` in its message.
testing::AssertionResult is_refused(ErrorCode code, std::string_view text,
                                    const std::function<void()>& action);

inline testing::AssertionResult is_invalid(std::string_view text,
                                           const std::function<void()>& action) {
  return is_refused(ErrorCode::invalid_argument, text, action);
}

/// Whether `action` throws OutOfMemory, with `text` in its message.
testing::AssertionResult runs_out(std::string_view text, const std::function<void()>& action);

}  // namespace streampool::test
