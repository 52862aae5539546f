// Runs each fuzz target on its seeds, among which are the inputs that once showed a fault.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "test/fuzz/targets.hpp"

namespace streampool::fuzz {
namespace {

using AFuzzTarget = testing::TestWithParam<Target>;

TEST_P(AFuzzTarget, FindsNothingInItsSeedsOrTheirBeginnings) {
  const std::filesystem::path folder = std::filesystem::path("test/fuzz/seeds") / GetParam().name;
  ASSERT_FALSE(std::filesystem::is_empty(folder));
  for (const std::filesystem::directory_entry& seed : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(seed.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    ASSERT_FALSE(input.empty()) << seed;
    constexpr std::size_t kCuts = 8;
    for (std::size_t part = 1; part <= kCuts; ++part) {
      const std::string beginning = input.substr(0, input.size() * part / kCuts);
      EXPECT_NO_THROW(GetParam().run(beginning)) << beginning.size() << " bytes of " << seed;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, AFuzzTarget, testing::ValuesIn(kTargets),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace streampool::fuzz
