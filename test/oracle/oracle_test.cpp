#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/oracle/faults.hpp"
#include "test/oracle/program.hpp"
#include "test/oracle/run.hpp"

namespace streampool::oracle {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsSlow = true;
#else
constexpr bool kIsSlow = false;
#endif

constexpr const char* kFolder = "test/oracle/programs";

Program load_named(const std::string& name) {
  return load(std::filesystem::path(kFolder) / (name + ".txt"));
}

std::vector<std::string> program_names() {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(kFolder)) {
    names.push_back(file.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

TEST(RandomPrograms, KeepEveryGuarantee) {
  Tally tally;
  for (std::uint64_t seed = 1; seed <= (kIsSlow ? 10 : 300); ++seed) {
    const Result result = run(generate({.seed = seed}));
    ASSERT_EQ(result.finding, "") << "to shrink it: bazel run //test/oracle:run -- --seed " << seed;
    tally += result.tally;
  }
  EXPECT_THAT((std::vector{tally.stitches, tally.waits, tally.out_of_memories, tally.graphs,
                           tally.audits, tally.faults, tally.undeclared_uses, tally.resumes}),
              testing::Each(testing::Gt(0)));
  // Ten programs are too few for these, which the sanitizers see in their tours.
  EXPECT_TRUE(kIsSlow || (tally.moves > 0 && tally.overflows > 0));
}

TEST(RandomPrograms, KeepThemOnSeveralThreads) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    const Program program = generate({.seed = seed, .length = 2000, .odds_of_threads = 1});
    ASSERT_EQ(std::ranges::count(program, Verb::kSpread, &Step::verb), 1);
    ASSERT_EQ(run(program).finding, "") << seed;
  }
}

TEST(RandomPrograms, AreWrittenAndReadBackWhole) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const Program program = generate({.seed = seed, .length = 300});
    EXPECT_TRUE(parse("# A comment\n" + to_text(program)) == program) << seed;
  }
}

TEST(RandomPrograms, ShrinkToWhatMatters) {
  const auto makes_a_queue_wait = [](const Program& part) { return run(part).tally.waits != 0; };
  const Program shortest = shrink(load_named("tour"), makes_a_queue_wait);
  EXPECT_TRUE(makes_a_queue_wait(shortest));
  EXPECT_LE(shortest.size(), 12U) << to_text(shortest);
}

class NamedPrograms : public testing::TestWithParam<std::string> {};

TEST_P(NamedPrograms, KeepEveryGuarantee) {
  const Program program = load_named(GetParam());
  const Result result = run(program);
  EXPECT_EQ(result.finding, "");
  // A fault that is never reached would leave the program with nothing to show.
  EXPECT_EQ(result.tally.faults != 0, std::ranges::count(program, Verb::kFail, &Step::verb) != 0);
}

INSTANTIATE_TEST_SUITE_P(, NamedPrograms, testing::ValuesIn(program_names()),
                         [](const auto& program) { return program.param; });

TEST(TheTourOfMoves, MovesPagesForEachOfItsLargerBlocks) {
  EXPECT_EQ(run(load_named("tour_of_moves")).tally.moves, 3U);
}

TEST(TheTourOfPauses, ResumesAWindowAGraphAndAPoolThatLackedRoom) {
  const Tally tally = run(load_named("tour_of_pauses")).tally;
  EXPECT_EQ((std::vector{tally.resumes, tally.stitches, tally.graphs, tally.out_of_memories}),
            (std::vector<std::uint64_t>{3, 1, 1, 1}));
}

TEST(TheTourOfOverflow, OverflowsAndComesHomeAroundPauses) {
  const Tally tally = run(load_named("tour_of_overflow")).tally;
  EXPECT_EQ((std::vector{tally.overflows, tally.homecomings, tally.resumes, tally.graphs}),
            (std::vector<std::uint64_t>{6, 2, 2, 1}));
}

/// The program, the way, and whether the fault lasts until the library returns.
class EachFaultInTurn : public testing::TestWithParam<std::tuple<std::string, Way, bool>> {};

TEST_P(EachFaultInTurn, IsReportedAndLeavesThePoolWhole) {
  const auto [name, way, is_lasting] = GetParam();
  Program program = load_named(name);
  // What the process sets up once is no leak.
  set_log_callback({});
  run(program);
  program.insert(program.begin(), {.verb = Verb::kFail, .way = way, .other = is_lasting ? 1U : 0U});
  for (std::size_t& spared = program.front().size;; spared += kIsSlow ? 11 : 1) {
    const std::int64_t allocations = live_host_allocations();
    const Result result = run(program);
    const std::int64_t leaked = live_host_allocations() - allocations;
    ASSERT_EQ(result.finding, "") << to_text({program.front()});
    ASSERT_EQ(leaked, 0) << to_text({program.front()});
    if (result.tally.faults == 0) break;
  }
  EXPECT_GT(program.front().size, 50U);
}

INSTANTIATE_TEST_SUITE_P(
    , EachFaultInTurn,
    testing::Combine(testing::Values("tour", "tour_of_moves", "tour_of_pauses", "tour_of_overflow"),
                     testing::Values(Way::kUsual, Way::kDriverMemory, Way::kHostMemory),
                     testing::Bool()));

TEST(ALostDevice, GivesErrorsAtAnyPoint) {
  for (const Program& tour :
       {load_named("tour"), load_named("tour_of_pauses"), load_named("tour_of_overflow")}) {
    for (auto next = tour.begin(); next != tour.end(); ++next) {
      Program program(tour.begin(), next);
      program.push_back({.verb = Verb::kLoseDevice});
      program.insert(program.end(), next, tour.end());
      ASSERT_EQ(run(program).finding, "") << "before " << to_text({*next});
    }
  }
}

}  // namespace
}  // namespace streampool::oracle
