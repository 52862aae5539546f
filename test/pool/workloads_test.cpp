// Kinds of work that do not repeat, at several seeds: what they hold, and what they cost in calls.
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

using namespace std::chrono_literals;

/// One queue's work in a pool of its own.
class Program {
 public:
  struct Held {
    Address address = 0;
    std::size_t size = 0;
  };

  explicit Program(unsigned seed, const sim::Hardware& hardware = {})
      : rig({}, hardware), random_(seed) {}

  Held allocate(std::size_t size) {
    const Address address = rig.pool.allocate(size, kTextureAlignment, queue_.timeline);
    if (address == 0) throw std::runtime_error("out of memory");
    peak_bytes = std::max(peak_bytes, live_bytes += size);
    return {address, size};
  }
  void free(Held block) {
    rig.free(block.address, queue_);
    live_bytes -= block.size;
  }
  void free(const std::vector<Held>& blocks) {
    for (const Held block : blocks) free(block);
  }
  void finish() { queue_.timeline.synchronize(); }

  /// The standard's distributions differ between its libraries.
  double fraction() { return static_cast<double>(random_()) / 4294967296.0; }
  std::size_t uniform(std::size_t low, std::size_t high) {
    return low + static_cast<std::size_t>(fraction() * static_cast<double>(high - low));
  }
  std::size_t log_uniform(std::size_t low, std::size_t high) {
    const double ratio = static_cast<double>(high) / static_cast<double>(low);
    return static_cast<std::size_t>(static_cast<double>(low) * std::pow(ratio, fraction()));
  }

  double footprint() {
    return static_cast<double>(rig.pool.stats().peak_reserved_bytes) /
           static_cast<double>(peak_bytes);
  }
  std::uint64_t driver_calls() { return rig.pool.stats().driver_calls; }

  Rig rig;
  std::size_t live_bytes = 0;
  std::size_t peak_bytes = 0;

 private:
  const Rig::Queue queue_ = rig.make_queue();
  std::mt19937 random_;
};

using Blocks = std::vector<Program::Held>;

void features_then_index(Program& program) {
  const std::size_t feature = program.log_uniform(100 * kKiB, 1900 * kKiB);
  Blocks images;
  while (program.live_bytes < 12 * kGiB) {
    images.push_back(program.allocate(program.uniform(20 * kMiB, 90 * kMiB)));
    program.allocate(feature);
  }
  program.free(images);
  for (int shard = 0; shard < 16; ++shard) program.allocate(750 * kMiB);
}

void appended_log(Program& program) {
  const std::size_t record = program.uniform(kMiB, 3 * kMiB);
  Program::Held log = program.allocate(record);
  while (log.size < 900 * kMiB)
    program.free(std::exchange(log, program.allocate(log.size + record)));
}

void growing_caches(Program& program) {
  const std::size_t row = program.uniform(256 * kKiB, 700 * kKiB);
  Blocks caches(program.uniform(8, 25));
  for (auto& cache : caches) cache = program.allocate(30 * row);
  for (int token = 0; token < 300; ++token) {
    for (auto& cache : caches)
      program.free(std::exchange(cache, program.allocate(cache.size + row)));
  }
}

void scored_batches(Program& program) {
  for (int layer = 0; layer < 40; ++layer) program.allocate(200 * kMiB);
  for (int batch = 0; batch < 1200; ++batch) {
    const std::size_t rows = program.uniform(100, 1300);
    Blocks work;
    for (const std::size_t row : {96U, 384U, 96U, 768U, 48U}) {
      work.push_back(program.allocate(rows * row * kKiB));
    }
    program.allocate(rows * 1400);
    program.free(work);
  }
}

void sessions_among_requests(Program& program) {
  std::multimap<std::size_t, Program::Held> ends;
  for (std::size_t now = 0; now < 6000; ++now) {
    for (; !ends.empty() && ends.begin()->first <= now; ends.erase(ends.begin())) {
      program.free(ends.begin()->second);
    }
    const std::size_t request = program.log_uniform(16 * kMiB, 400 * kMiB);
    ends.emplace(now + program.uniform(1, 12), program.allocate(request));
    const std::size_t session = program.log_uniform(2 * kKiB, 1800 * kKiB);
    ends.emplace(now + program.uniform(500, 4000), program.allocate(session));
  }
}

void small_then_large(Program& program) {
  Blocks pieces;
  while (program.live_bytes < 3 * kGiB) {
    const Program::Held piece = program.allocate(program.uniform(200 * kKiB, 1900 * kKiB));
    if (program.fraction() > 0.02) pieces.push_back(piece);
  }
  program.free(pieces);
  while (program.live_bytes < 3 * kGiB) program.allocate(program.uniform(40 * kMiB, 200 * kMiB));
}

void large_then_small(Program& program) {
  Blocks large;
  while (program.live_bytes < 3 * kGiB) {
    large.push_back(program.allocate(program.uniform(40 * kMiB, 200 * kMiB)));
  }
  program.free(large);
  program.finish();
  while (program.live_bytes < 3 * kGiB) program.allocate(program.uniform(300 * kKiB, 1900 * kKiB));
}

void drifting_sizes(Program& program) {
  for (std::size_t size = program.uniform(1000, 1500); size < 9000; size += size / 5) {
    Blocks dying;
    for (std::size_t bytes = 0; bytes < 24 * kMiB; bytes += size) {
      const Program::Held block = program.allocate(size);
      if (program.fraction() > 0.03) dying.push_back(block);
    }
    program.free(dying);
  }
}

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
      {"features_then_index", features_then_index, 1.02, 1800, 1.02},
      {"appended_log", appended_log, 1.05, 1200, 1.02},
      {"growing_caches", growing_caches, 1.15, 3500, 1.06},
      {"scored_batches", scored_batches, 1.02, 1800, 1.02},
      {"sessions_among_requests", sessions_among_requests, 1.15, 2500, 1.06},
      {"small_then_large", small_then_large, 1.15, 2500, std::nullopt},
      {"large_then_small", large_then_small, 1.06, 2600, 1.02},
      {"drifting_sizes", drifting_sizes, 1.7, 100, std::nullopt},
      {"features_then_index_unstitched", features_then_index, 1.02, 1800, 1.02, false},
      {"appended_log_unstitched", appended_log, 1.05, 1600, 1.02, false},
      {"growing_caches_unstitched", growing_caches, 1.12, 1300, 1.02, false},
      {"scored_batches_unstitched", scored_batches, 1.02, 1800, 1.02, false},
      {"sessions_among_requests_unstitched", sessions_among_requests, 1.15, 2000, 1.06, false},
      {"small_then_large_unstitched", small_then_large, 1.25, 2500, std::nullopt, false},
      {"large_then_small_unstitched", large_then_small, 1.06, 2600, 1.02, false}};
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
      static_cast<std::size_t>(*workload.room * static_cast<double>(roomy.peak_bytes));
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
    EXPECT_LE(fresh.rig.reserved(), fresh.live_bytes + (20 * kMiB)) << kept;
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
  EXPECT_LE(program.rig.reserved(), program.live_bytes + (12 * kMiB));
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
  EXPECT_LE(calls, 3 * (2 + (program.peak_bytes / policy::kMaxSharedPage)));
  EXPECT_LE(program.footprint(), 1.01);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AtSeed, testing::Values(1U, 2U, 3U));

}  // namespace
}  // namespace streampool::engine
