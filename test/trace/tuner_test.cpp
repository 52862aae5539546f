#include "src/trace/tuner.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace streampool::trace {
namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;

Trial trial(const char* name, std::size_t bytes, int first_pass_ms, int warm_pass_ms = 0) {
  using std::chrono::milliseconds;
  return {name,
          {.peak_reserved_bytes = bytes,
           .passes = {{.estimated_time = milliseconds(first_pass_ms)},
                      {.estimated_time = milliseconds(warm_pass_ms)}}}};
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

TEST(BestBargain, PaysUpTo20MsForAHundredthOfTheLiveBytes) {
  const auto choice = [](int first_pass_ms, int warm_pass_ms) {
    const std::vector trials = {trial("small", 100 * kGiB, first_pass_ms, warm_pass_ms),
                                trial("quick", 105 * kGiB, 0)};
    return best_bargain(trials, 100 * kGiB).conf;
  };
  EXPECT_EQ(choice(99, 0), "small");
  EXPECT_EQ(choice(101, 0), "quick");
  EXPECT_EQ(choice(2, 1), "quick");
}

TEST(BestBargain, TurnsAKnobOnlyForMoreThanAHundredth) {
  const auto choice = [](int saved_ms) {
    std::vector trials = {trial("untuned", kGiB, saved_ms), trial("tuned", kGiB, 0)};
    trials.back().knobs_turned = 1;
    return best_bargain(trials, kGiB).conf;
  };
  EXPECT_EQ(choice(19), "untuned");
  EXPECT_EQ(choice(21), "tuned");
}

TEST(BestBargain, PaysLittleForAPageOfATinyTraceAndPrefersFewKnobs) {
  const std::vector trials = {trial("small", 2 << 20, 5), trial("quick too", 4 << 20, 0),
                              trial("quick", 4 << 20, 0)};
  EXPECT_EQ(best_bargain(trials, 1 << 20).conf, "quick");
}

}  // namespace
}  // namespace streampool::trace
