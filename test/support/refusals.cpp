#include "test/support/refusals.hpp"

#include <exception>

namespace streampool::test {
namespace {

bool mentions(const std::exception& error, std::string_view text) {
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

}  // namespace

testing::AssertionResult is_refused(ErrorCode code, std::string_view text,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && mentions(error, text)) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

testing::AssertionResult runs_out(std::string_view text, const std::function<void()>& action) {
  try {
    action();
  } catch (const OutOfMemory& error) {
    if (mentions(error, text)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it threw: " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

}  // namespace streampool::test
