#include "src/trace/tuner.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace streampool::trace {
namespace {

Trial trial(const char* name, std::size_t bytes, std::uint64_t calls) {
  return {name, {.peak_reserved_bytes = bytes, .driver_calls = calls}};
}

std::string names_of(const std::vector<Trial>& trials) {
  std::string names;
  for (const Trial& one : trials) names += one.conf;
  return names;
}

TEST(BestTrades, AreThoseThatNoOtherBeatsOnBothCounts) {
  EXPECT_EQ(names_of(best_trades({trial("c", 30, 1), trial("x", 10, 90), trial("a", 10, 80),
                                  trial("y", 25, 40), trial("b", 20, 40), trial("z", 99, 2)},
                                 8)),
            "abc");
}

TEST(BestTrades, KeepBothEndsAndTheLargestSavings) {
  const std::vector trials = {trial("a", 1, 100), trial("b", 2, 99), trial("c", 3, 20),
                              trial("d", 4, 9), trial("e", 5, 8)};
  EXPECT_EQ(names_of(best_trades(trials, 8)), "acde");
  EXPECT_EQ(names_of(best_trades(trials, 3)), "ace");
  EXPECT_EQ(names_of(best_trades(trials, 2)), "ae");
}

}  // namespace
}  // namespace streampool::trace
