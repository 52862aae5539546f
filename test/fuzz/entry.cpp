// What libFuzzer calls. It leaves flags with two dashes alone, so --target=NAME picks the target.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "test/fuzz/targets.hpp"

namespace {

const streampool::fuzz::Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    for (const streampool::fuzz::Target& target : streampool::fuzz::kTargets) {
      if (argument == std::string("--target=").append(target.name)) chosen = &target;
    }
  }
  if (chosen == nullptr) {
    std::fputs("give --target=NAME, where NAME is a folder in test/fuzz/seeds\n", stderr);
    std::exit(2);
  }
  // The input alone decides what happens.
  for (const char* name : {"STREAMPOOL_CONF", "STREAMPOOL_CONF_FILE"}) unsetenv(name);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
