// Kinds of work that do not repeat, at several seeds: what they hold, and what they cost in calls.
#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "src/bench/one_off.hpp"
#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

using namespace std::chrono_literals;

/// One queue's work in a pool of its own.
class Program final : public bench::Program {
 public:
  explicit Program(unsigned seed, const sim::Hardware& hardware = {})
      : bench::Program(seed), rig({}, hardware) {}

  void finish() override { queue_.timeline.synchronize(); }

  double footprint() {
    return static_cast<double>(rig.pool.stats().peak_reserved_bytes) /
           static_cast<double>(peak_bytes());
  }
  std::uint64_t driver_calls() { return rig.pool.stats().driver_calls; }

  Rig rig;

 private:
  Address take(std::size_t size) override {
    const Address address = rig.pool.allocate(size, kTextureAlignment, queue_.timeline);
    if (address == 0) throw std::runtime_error("out of memory");
    return address;
  }
  void give(Held block) override { rig.free(block.address, queue_); }

  const Rig::Queue queue_ = rig.make_queue();
};

using Blocks = std::vector<Program::Held>;

struct Workload {
  std::string name;
  std::function<void(Program&)> run;
  double most_footprint;
  std::uint64_t most_calls;
  /// How much of the live bytes it needs when there is no more.
  std::optional<double> room;
  bool maps_twice = true;
};

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all{
      {"features_then_index", bench::features_then_index, 1.02, 1800, 1.02},
      {"appended_log", bench::appended_log, 1.05, 1200, 1.02},
      {"growing_caches", bench::growing_caches, 1.15, 3500, 1.06},
      {"scored_batches", bench::scored_batches, 1.02, 1800, 1.02},
      {"sessions_among_requests", bench::sessions_among_requests, 1.15, 2500, 1.06},
      {"small_then_large", bench::small_then_large, 1.15, 2500, std::nullopt},
      {"large_then_small", bench::large_then_small, 1.06, 2600, 1.02},
      {"drifting_sizes", bench::drifting_sizes, 1.7, 100, std::nullopt},
      {"features_then_index_unstitched", bench::features_then_index, 1.02, 1800, 1.02, false},
      {"appended_log_unstitched", bench::appended_log, 1.05, 1600, 1.02, false},
      {"growing_caches_unstitched", bench::growing_caches, 1.12, 1300, 1.02, false},
      {"scored_batches_unstitched", bench::scored_batches, 1.02, 1800, 1.02, false},
      {"sessions_among_requests_unstitched", bench::sessions_among_requests, 1.15, 2000, 1.06,
       false},
      {"small_then_large_unstitched", bench::small_then_large, 1.25, 2500, std::nullopt, false},
      {"large_then_small_unstitched", bench::large_then_small, 1.06, 2600, 1.02, false}};
  return all;
}

class OneOffWork : public testing::TestWithParam<std::tuple<std::size_t, unsigned>> {};

TEST_P(OneOffWork, HoldsLittleMakesFewCallsAndFitsWithLittleRoom) {
  const auto [index, seed] = GetParam();
  const Workload& workload = workloads()[index];
  Program roomy(seed, {.maps_twice = workload.maps_twice});
  workload.run(roomy);
  EXPECT_LE(roomy.footprint(), workload.most_footprint);
  EXPECT_LE(roomy.driver_calls(), workload.most_calls);
  EXPECT_LE(roomy.rig.memory.estimated_driver_time(), 90ms);
  if (!workload.room) return;
  const auto card =
      static_cast<std::size_t>(*workload.room * static_cast<double>(roomy.peak_bytes()));
  Program tight(seed,
                {.memory_bytes = round_down(card, kMinPage), .maps_twice = workload.maps_twice});
  EXPECT_NO_THROW(workload.run(tight));
}

INSTANTIATE_TEST_SUITE_P(Seeds, OneOffWork,
                         testing::Combine(testing::Range(std::size_t{0}, workloads().size()),
                                          testing::Values(1U, 2U, 3U)),
                         [](const auto& info) {
                           return workloads()[std::get<0>(info.param)].name + "_" +
                                  std::to_string(std::get<1>(info.param));
                         });

class AtSeed : public testing::TestWithParam<unsigned> {
 protected:
  Program program{GetParam()};
};

TEST_P(AtSeed, SurvivorsOfAnySizeHoldLittleMoreThanThemselvesAfterATrim) {
  for (const std::size_t kept : {4 * kKiB, 512 * kKiB, 1536 * kKiB, 4 * kMiB, 12 * kMiB}) {
    Program fresh(GetParam());
    Blocks states;
    for (int batch = 0; batch < 200; ++batch) {
      states.push_back(fresh.allocate(fresh.uniform(16, 48) * kMinPage));
      fresh.allocate(kept);
    }
    fresh.free(states);
    fresh.finish();
    fresh.rig.trim();
    EXPECT_LE(fresh.rig.reserved(), fresh.live_bytes() + (20 * kMiB)) << kept;
  }
}

TEST_P(AtSeed, SmallSurvivorsHoldNoLargePageOfAPoolThatHasGrownAlready) {
  program.free(program.allocate(16 * kGiB));
  program.finish();
  Blocks states;
  for (int batch = 0; batch < 200; ++batch) {
    states.push_back(program.allocate(program.uniform(30 * kMiB, 90 * kMiB)));
    program.allocate(program.log_uniform(kKiB, 1900 * kKiB));
  }
  program.free(states);
  program.finish();
  program.rig.trim();
  EXPECT_LE(program.rig.reserved(), program.live_bytes() + (12 * kMiB));
}

TEST_P(AtSeed, BlocksThatGrowALittleStayWithinATenthOfTheirSize) {
  Blocks blocks(program.uniform(12, 40));
  const std::size_t size = program.uniform(20 * kMiB, 120 * kMiB);
  for (auto& block : blocks) block = program.allocate(size);
  for (int round = 0; round < 12; ++round) {
    for (auto& block : blocks) {
      program.free(std::exchange(block, program.allocate(block.size + (size / 64))));
    }
  }
  EXPECT_LE(program.footprint(), 1.1);
}

// Lifetimes that overlap at random are the hardest to place, and few windows serve twice in a pass.
// Returns the driver calls before the last pass.
std::uint64_t repeat_random_lives(Program& program, int passes) {
  std::vector<std::pair<std::size_t, std::size_t>> sizes_and_lives(400);
  for (auto& [size, life] : sizes_and_lives) {
    size = program.log_uniform(kMiB, 300 * kMiB);
    life = program.log_uniform(1, 60);
  }
  std::uint64_t calls = 0;
  for (int pass = 0; pass < passes; ++pass) {
    calls = program.driver_calls();
    std::multimap<std::size_t, Program::Held> ends;
    for (std::size_t now = 0; now < sizes_and_lives.size() || !ends.empty(); ++now) {
      for (; !ends.empty() && ends.begin()->first <= now; ends.erase(ends.begin())) {
        program.free(ends.begin()->second);
      }
      if (now >= sizes_and_lives.size()) continue;
      ends.emplace(now + sizes_and_lives[now].second, program.allocate(sizes_and_lives[now].first));
    }
  }
  return calls;
}

TEST_P(AtSeed, WorkThatRepeatsSettles) {
  const std::uint64_t calls = repeat_random_lives(program, 10);
  EXPECT_EQ(program.driver_calls(), calls);
  EXPECT_LE(calls, 4000U);
  EXPECT_LE(program.footprint(), 1.3);
}

TEST_P(AtSeed, WorkThatRepeatsStopsMovingPages) {
  Program unstitched(GetParam(), {.maps_twice = false});
  const std::uint64_t calls = repeat_random_lives(unstitched, 20);
  EXPECT_NE(unstitched.rig.pool.core().mapper().moves(), 0U);
  EXPECT_EQ(unstitched.driver_calls(), calls);
  EXPECT_LE(calls, 1500U);
  EXPECT_LE(unstitched.footprint(), 1.4);
}

TEST_P(AtSeed, RegrowthAfterATrimTakesLargePages) {
  std::vector<std::size_t> sizes(200);
  for (std::size_t& size : sizes) size = program.uniform(12 * kMiB, 30 * kMiB);
  std::uint64_t calls = 0;
  for (int step = 0; step < 2; ++step) {
    calls = program.driver_calls();
    Blocks blocks;
    for (const std::size_t size : sizes) blocks.push_back(program.allocate(size));
    calls = program.driver_calls() - calls;
    program.free(blocks);
    program.finish();
    program.rig.trim();
  }
  // A page is made, mapped and opened.
  EXPECT_LE(calls, 3 * (2 + (program.peak_bytes() / policy::kMaxSharedPage)));
  EXPECT_LE(program.footprint(), 1.01);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AtSeed, testing::Values(1U, 2U, 3U));

}  // namespace
}  // namespace streampool::engine
