#include "test/level_zero/driver/rules.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

std::atomic<std::size_t> violations;

void print(std::FILE* to, const char* kind, const char* cause) {
  std::fprintf(to, "ze_test_driver: %s: %s\n", kind, cause);
}

}  // namespace

void refuse(ze_result_t result, const char* cause) {
  if (profile().verbose) print(stderr, "refused", cause);
  throw Error{result};
}

void reject(ze_result_t result, const char* cause) {
  ++violations;
  print(stderr, "violation", cause);
  // A destructor may swallow the error, so run_on_driver.sh reads this file.
  const char* path = std::getenv("ZE_TEST_DRIVER_LOG");
  if (std::FILE* log = path == nullptr ? nullptr : std::fopen(path, "a")) {
    print(log, "violation", cause);
    std::fclose(log);
  }
  throw Error{result};
}

void die(const char* cause) {
  print(stderr, "violation", cause);
  std::abort();
}

std::size_t violation_count() { return violations; }

}  // namespace streampool::test::ze
