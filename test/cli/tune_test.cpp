#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "test/cli/run_program.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr std::uint64_t kMiB = 1 << 20;
constexpr const char* kSmallTrace = "test/trace/samples/version_1.csv";
constexpr const char* kWeighedTime = "hundred_passes_estimated_driver_ms";

json json_of(const Outcome& outcome) {
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  return json::parse(outcome.out);
}

Outcome replay(const std::string& path, const std::string& conf) {
  return run_streampool({"replay", path, "--backend", "sim", "--json", "--conf", conf});
}

// Every row's knobs give its figures in a replay, and the smallest limit is a sharp one.
void check_against_replays(const std::string& path, const json& tuning) {
  std::vector<json> rows = tuning.at("trade");
  rows.push_back(tuning.at("smallest"));
  rows.push_back(tuning.at("untuned"));
  rows.push_back(tuning.at("recommended"));
  for (const json& row : rows) {
    const json report = json_of(replay(path, row.at("conf")));
    for (const char* key : {"peak_reserved_bytes", "warm_driver_calls", "first_pass_driver_calls",
                            "first_pass_estimated_driver_ms", "driver_calls_die_down"}) {
      EXPECT_EQ(report.at(key), row.at(key)) << row;
    }
  }

  const std::string conf = tuning.at("smallest").at("conf");
  const std::uint64_t limit = tuning.at("smallest_limit_bytes");
  const std::string less = std::to_string(limit - (2 * kMiB));
  const bool reserves_limit = testing::Matches(ContainsRegex("initial_size=[1-9]"))(conf);
  EXPECT_LE(tuning.at("smallest").at("peak_reserved_bytes"), limit);
  EXPECT_EQ(replay(path, conf + ",limit=" + less + (reserves_limit ? ",initial_size=" + less : ""))
                .exit_code,
            1);
}

class TunedTrace : public testing::TestWithParam<const char*> {};

TEST_P(TunedTrace, FitsItsLineAndNot2MiBLess) {
  const std::string path = std::string("bench/traces/") + GetParam() + ".csv";
  const json tuning = json_of(run_streampool({"tune", path, "--json"}));
  EXPECT_EQ(tuning.at("simulated"), true);
  EXPECT_LE(tuning.at("smallest_limit_bytes"),
            tuning.at("peak_live_bytes").get<std::uint64_t>() * 102 / 100);
  check_against_replays(path, tuning);

  const json& trade = tuning.at("trade");
  ASSERT_GE(trade.size(), 2U);
  for (std::size_t row = 1; row < trade.size(); ++row) {
    EXPECT_GT(trade[row].at("peak_reserved_bytes"), trade[row - 1].at("peak_reserved_bytes"));
    EXPECT_LT(trade[row].at(kWeighedTime), trade[row - 1].at(kWeighedTime));
  }
}

INSTANTIATE_TEST_SUITE_P(Tune, TunedTrace, testing::Values("bert_serve_streams", "gpt2_train"),
                         [](const auto& info) { return info.param; });

TEST(Tune, PrintsALineThatAShellTakesAndLabelsItsFigures) {
  const Outcome outcome = run_streampool({"tune", kSmallTrace});
  EXPECT_THAT(outcome.err, HasSubstr("looking for the smallest limit"));
  EXPECT_THAT(outcome.out, ContainsRegex("smallest limit +4M[^\n]*simulated"));
  EXPECT_THAT(outcome.out, HasSubstr("Footprint against driver time (simulated)"));
  std::string line = outcome.out.substr(outcome.out.rfind("STREAMPOOL_CONF="));
  line.pop_back();
  const json report = json_of(run_program(
      {"sh", "-c", line + R"( "$0" replay "$1" --backend sim --json)", kCommand, kSmallTrace}));
  EXPECT_EQ(report.at("peak_reserved_bytes"),
            json_of(run_streampool({"tune", kSmallTrace, "--json"}))
                .at("recommended")
                .at("peak_reserved_bytes"));
}

// At the smallest limit, the pooled block's segment has to go back for each unpooled block.
TEST(Tune, RecommendsALittleMoreMemoryOverMuchDriverTimeAndSaysSo) {
  std::string rows = "op,id,bytes,queue\nalloc,9,1073741824,0\n";
  for (int round = 0; round < 20; ++round) {
    rows += "alloc,1,2097152,0\nfree,1,2097152,0\nalloc,2,4194304,0\nfree,2,4194304,0\n";
  }
  const std::string path = scratch_file(rows);
  const char* const conf = "mapping=off,max_poolable_size=3M";
  const json tuning = json_of(run_streampool({"tune", path, "--json", "--conf", conf}));
  const json& recommended = tuning.at("recommended");
  EXPECT_EQ(tuning.at("smallest_limit_bytes"), 1028 * kMiB);
  EXPECT_EQ(recommended.at("peak_reserved_bytes"), 1030 * kMiB);
  EXPECT_LT(recommended.at(kWeighedTime), tuning.at("smallest").at(kWeighedTime));

  const std::string text = run_streampool({"tune", path, "--conf", conf}).out;
  EXPECT_THAT(text, ContainsRegex("smallest limit +2M more memory, and [0-9.]+ ms less driver"));
  EXPECT_THAT(text, HasSubstr("estimated for an H100"));
  EXPECT_THAT(text, testing::EndsWith("='" + recommended.at("conf").get<std::string>() + "'\n"));
}

TEST(Tune, LooksPastARecordingsLimitsAndKeepsItsOtherKnobs) {
  const std::string path = scratch_file(
      "op,id,bytes,queue,detail\nversion,,,,2\n"
      "knobs,,,,\"mapping=off,limit=1G,initial_size=1G,min_bucket_size=1M\"\n"
      "alloc,1,67108864,0\nfree,1,67108864,0\nalloc,2,67108864,1\nlimit,,2097152\n"
      "free,2,67108864,1\nalloc,3,67108864,0\nend\n");
  const Outcome outcome = run_streampool({"tune", path, "--json"});
  const json tuning = json_of(outcome);
  EXPECT_EQ(tuning.at("smallest_limit_bytes"), 64 * kMiB);
  EXPECT_EQ(tuning.at("untuned").at("peak_reserved_bytes"), 128 * kMiB);
  EXPECT_THAT(tuning.at("smallest").at("conf"), HasSubstr("mapping=off,min_bucket_size=1M"));
  EXPECT_THAT(outcome.err, HasSubstr("mapping stays off"));
  check_against_replays(path, tuning);
}

TEST(Tune, SaysHowMuchMoreARunThatRanOutNeeded) {
  const char* const path = "test/trace/samples/version_3.csv";
  const json tuning = json_of(run_streampool({"tune", path, "--json"}));
  EXPECT_EQ(tuning.at("out_of_memory"), json({{"failed_requests", 1},
                                              {"requested_bytes", 16 * kMiB},
                                              {"live_bytes", (28 * kMiB) + 512},
                                              {"room_bytes", 32 * kMiB},
                                              {"shortfall_bytes", (12 * kMiB) + 512},
                                              {"place", "/srv/job/train.py:12 in load"}}));
  EXPECT_EQ(tuning.at("smallest_limit_bytes"), 46 * kMiB);
  const std::string text = run_streampool({"tune", path}).out;
  EXPECT_THAT(text, HasSubstr("needed at least 12.00 MiB more than the 32.00 MiB"));
  EXPECT_THAT(text, HasSubstr("14.00 MiB more than the run had (simulated)"));
  EXPECT_THAT(text, HasSubstr("The run did not fit"));

  const Outcome outcome = run_streampool({"tune", path, "--sim-memory", "32M"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("a request for 16.00 MiB at /srv/job/train.py:12"));
  EXPECT_EQ(json_of(run_streampool({"tune", kSmallTrace, "--json"})).at("out_of_memory"), nullptr);
}

TEST(Tune, HoldsTheKnobsOfConfFixed) {
  const json tuning =
      json_of(run_streampool({"tune", kSmallTrace, "--json", "--conf", "Mapping = on"}));
  for (const json& row : tuning.at("trade")) EXPECT_THAT(row.at("conf"), HasSubstr("mapping=on"));
  for (const char* conf : {"limit=1G", "record=out.csv", "host.capacity=1", "capacty=1"}) {
    EXPECT_EQ(run_streampool({"tune", kSmallTrace, "--conf", conf}).exit_code, 2) << conf;
  }
}

TEST(Tune, SaysThatItIgnoresTheEnvironment) {
  const Outcome plain = run_streampool({"tune", kSmallTrace});
  const Outcome outcome =
      run_program({"env", "STREAMPOOL_CONF=min_bucket_size=2M",
                   "STREAMPOOL_CONF_FILE=" + scratch_file("slab_size=1G", "pool.conf"), kCommand,
                   "tune", kSmallTrace});
  EXPECT_EQ(outcome.out, plain.out);
  EXPECT_THAT(outcome.err, HasSubstr("STREAMPOOL_CONF is ignored"));
  EXPECT_THAT(outcome.err, HasSubstr("STREAMPOOL_CONF_FILE is ignored"));
  EXPECT_THAT(plain.err, Not(HasSubstr("ignored")));
}

TEST(Tune, GrowsTheSimulatedDeviceUnlessItsSizeIsGiven) {
  const auto tune = [](std::uint64_t bytes, const std::string& memory = "") {
    return run_program(
        {"env", "STREAMPOOL_SIM_MEMORY=" + memory, kCommand, "tune",
         scratch_file("op,id,bytes,queue\nalloc,1," + std::to_string(bytes) + ",0\n"), "--json"});
  };
  constexpr std::uint64_t kDevice = 80 * 1024 * kMiB;
  EXPECT_EQ(json_of(tune(0)).at("smallest_limit_bytes"), 2 * kMiB);
  EXPECT_EQ(json_of(tune(kDevice, "80G")).at("smallest_limit_bytes"), kDevice);
  const json grown = json_of(tune(kDevice + 1));
  EXPECT_EQ(grown.at("sim_memory_bytes"), 2 * kDevice);
  EXPECT_EQ(grown.at("smallest_limit_bytes"), kDevice + (2 * kMiB));
  const Outcome outcome = tune(kDevice + 1, "80G");
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the simulated device's 80.00 GiB"));
}

}  // namespace
}  // namespace streampool::test
