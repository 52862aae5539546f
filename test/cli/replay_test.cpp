#include <gmock/gmock.h>
#include <gtest/gtest.h>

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
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

// It has a free on another queue, an empty block and a leftover. 3,001,000 bytes are live at once.
constexpr const char* kSmallTrace =
    "op,id,bytes,queue\n"
    "alloc,1,1000,0\n"
    "alloc,2,3000000,4\n"
    "alloc,3,0,4\n"
    "free,2,3000000,0\n"
    "free,3,0,0\n";

json report_of(const Outcome& outcome) {
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  return json::parse(outcome.out);
}

struct Bundled {
  const char* name;
  std::uint64_t ops;
  std::uint64_t queues;
  std::uint64_t peak_live_bytes;

  [[nodiscard]] std::string path() const { return std::string("bench/traces/") + name + ".csv"; }
};

class BundledTrace : public testing::TestWithParam<Bundled> {};

TEST_P(BundledTrace, ReplaysOnSimWithinTheFootprintBound) {
  const Bundled& trace = GetParam();
  const json report =
      report_of(run_streampool({"replay", trace.path(), "--backend", "sim", "--json"}));
  EXPECT_EQ(report.at("backend"), "sim");
  EXPECT_EQ(report.at("simulated"), true);
  EXPECT_EQ(report.at("ops"), trace.ops);
  EXPECT_EQ(report.at("queues"), trace.queues);
  EXPECT_EQ(report.at("peak_live_bytes"), trace.peak_live_bytes);
  EXPECT_GE(report.at("peak_reserved_bytes"), trace.peak_live_bytes);
  EXPECT_LE(report.at("peak_reserved_bytes"), trace.peak_live_bytes * 104 / 100);
  EXPECT_EQ(report.at("warm_driver_calls"), 0);
}

TEST_P(BundledTrace, FinishesOnSimUnderALimitJustAboveItsLiveBytes) {
  const std::uint64_t limit = GetParam().peak_live_bytes * 102 / 100;
  const json report =
      report_of(run_streampool({"replay", GetParam().path(), "--backend", "sim", "--conf",
                                "limit=" + std::to_string(limit), "--json"}));
  EXPECT_LE(report.at("peak_reserved_bytes"), limit);
}

constexpr Bundled kBundled[] = {
    {"bert_serve_streams", 20714, 5, 1380150784}, {"gpt2_train", 18386, 1, 13594207516},
    {"llama_generate", 50004, 1, 2617253145},     {"lora_varlen", 36996, 1, 5582185048},
    {"resnet_prefetch", 16673, 2, 4658887476},    {"t5_train_varlen", 48986, 1, 12433824254},
};

INSTANTIATE_TEST_SUITE_P(Replay, BundledTrace, testing::ValuesIn(kBundled),
                         [](const auto& info) { return info.param.name; });

TEST(Replay, UsesTheHostWithoutAGpu) {
  const json report = report_of(run_streampool({"replay", scratch_file(kSmallTrace), "--json"}));
  EXPECT_EQ(report.at("backend"), "host");
  EXPECT_EQ(report.at("simulated"), false);
  EXPECT_EQ(report.at("ops"), 5);
  EXPECT_EQ(report.at("peak_live_bytes"), 3001000);
  EXPECT_GE(report.at("peak_reserved_bytes"), 3001000);
  EXPECT_GT(report.at("first_pass_ms"), 0);
  EXPECT_GT(report.at("warm_ns_per_op"), 0);
}

TEST(Replay, ColdDriverCallsAreNotCountedAsWarm) {
  const std::string path = scratch_file("op,id,bytes,queue\nalloc,1,100000000,0\n");
  const json report = report_of(run_streampool({"replay", path, "--backend", "sim", "--json"}));
  EXPECT_EQ(report.at("warm_driver_calls"), 0);
}

// With pooling=false each operation is one driver call: 45 us to allocate, and 32 us to free.
TEST(Replay, CountsAndPricesCallsThatNeverDieDown) {
  const std::string pair = "alloc,1,1048576,0\nfree,1,1048576,0\n";
  const std::string path = scratch_file("op,id,bytes,queue\n" + pair + pair + pair + pair);
  const json report = report_of(
      run_streampool({"replay", path, "--backend", "sim", "--conf", "pooling=false", "--json"}));
  EXPECT_EQ(report.at("first_pass_driver_calls"), 8);
  EXPECT_EQ(report.at("first_pass_estimated_driver_ms"), 0.308);
  EXPECT_EQ(report.at("driver_calls_by_pass"), json({8, 8, 8, 8}));
  EXPECT_EQ(report.at("estimated_driver_ms_by_pass"), json({0.308, 0.308, 0.308, 0.308}));
  EXPECT_EQ(report.at("warm_driver_calls"), 16);
  EXPECT_EQ(report.at("driver_calls_die_down"), "never");
  const std::string text =
      run_streampool({"replay", path, "--backend", "sim", "--conf", "pooling=false"}).out;
  EXPECT_THAT(text, ContainsRegex("driver time +0.31 ms in the first pass[^\n]*an estimate"));
  EXPECT_THAT(text, ContainsRegex("calls die down +no"));
}

TEST(Replay, TellsCallsThatEndEarlyFromThoseThatEndWithTheTrace) {
  const auto replay = [](const std::string& last_size) {
    const std::string path = scratch_file(
        "op,id,bytes,queue\nalloc,1,1048576,0\nfree,1,1048576,0\nalloc,2,0,0\nalloc,3," +
        last_size + ",0\n");
    return report_of(run_streampool({"replay", path, "--backend", "sim", "--json"}));
  };
  const json early = replay("1048576");
  EXPECT_EQ(early.at("driver_calls_by_quarter"),
            json({early.at("first_pass_driver_calls"), 0, 0, 0}));
  EXPECT_EQ(early.at("driver_calls_die_down"), "in_first_pass");
  EXPECT_EQ(replay("1073741824").at("driver_calls_die_down"), "on_repeating");
}

TEST(Replay, EstimatesNothingOffSim) {
  const json report = report_of(run_streampool({"replay", scratch_file(kSmallTrace), "--json"}));
  EXPECT_GT(report.at("first_pass_driver_calls"), 0);
  EXPECT_EQ(report.at("first_pass_estimated_driver_ms"), nullptr);
  EXPECT_EQ(report.at("sim_memory_bytes"), nullptr);
}

constexpr std::uint64_t kGiB = 1 << 30;
constexpr const char* kTraceOf200GiB = "op,id,bytes,queue\nalloc,1,214748364800,0\n";

TEST(Replay, GrowsTheSimulatedDeviceForTheTraceAndItsKnobs) {
  const auto memory_for = [](const char* trace, const char* conf) {
    return report_of(run_streampool({"replay", scratch_file(trace), "--backend", "sim", "--conf",
                                     conf, "--json"}))
        .at("sim_memory_bytes");
  };
  EXPECT_EQ(memory_for(kSmallTrace, ""), 80 * kGiB);
  EXPECT_EQ(memory_for(kTraceOf200GiB, ""), 320 * kGiB);
  EXPECT_EQ(memory_for(kSmallTrace, "initial_size=100G"), 160 * kGiB);
}

TEST(Replay, DoesNotGrowTheSimulatedDeviceForAPoolAtItsLimit) {
  const Outcome outcome = run_streampool(
      {"replay", scratch_file(kTraceOf200GiB), "--backend", "sim", "--conf", "limit=50%"});
  EXPECT_EQ(outcome.exit_code, 1);
}

TEST(Replay, TakesTheSimulatedDevicesSizeFromTheOptionOrElseTheEnvironment) {
  const std::string path = scratch_file(kTraceOf200GiB);
  const auto replay = [&](const std::string& variable, const char* option = nullptr) {
    std::vector<std::string> command = {
        "env",   "STREAMPOOL_SIM_MEMORY=" + variable, kCommand, "replay", path, "--backend", "sim",
        "--json"};
    if (option != nullptr) command.insert(command.end(), {"--sim-memory", option});
    return run_program(command);
  };
  EXPECT_EQ(replay("141G").exit_code, 1);
  EXPECT_EQ(report_of(replay("288 GB")).at("sim_memory_bytes"), 288 * kGiB);
  EXPECT_EQ(report_of(replay("141G", "4096T")).at("sim_memory_bytes"), kGiB << 22);
  EXPECT_THAT(replay("lots").err, HasSubstr("bad value \"lots\" in STREAMPOOL_SIM_MEMORY"));
  for (const char* bad : {"141", "50%", "-1G", ""}) EXPECT_EQ(replay("", bad).exit_code, 2) << bad;
  EXPECT_EQ(run_streampool({"replay", path, "--sim-memory", "1T"}).exit_code, 2);
}

TEST(SimulatedDevice, OfAnyProgramHasTheEnvironmentsSize) {
  EXPECT_THAT(run_program({"env", "STREAMPOOL_SIM_MEMORY=141G", kCommand, "info"}).out,
              HasSubstr("141.00 GiB free of 141.00 GiB"));
}

TEST(Replay, TextLabelsSimulatedFigures) {
  const std::string path = scratch_file(kSmallTrace);
  const std::string sim = run_streampool({"replay", path, "--backend", "sim"}).out;
  EXPECT_THAT(sim, ContainsRegex("peak live +2.86 MiB\n"));
  for (const std::string label :
       {"device memory", "peak reserved", "first pass", "warm operation", "warm driver",
        "first pass calls", "calls by pass", "driver time", "calls die down"}) {
    EXPECT_THAT(sim, ContainsRegex(label + "[^\n]*simulated"));
  }
  const std::string host = run_streampool({"replay", path, "--backend", "host"}).out;
  EXPECT_THAT(host, HasSubstr("times live"));
  EXPECT_THAT(host, Not(HasSubstr("simulated")));
}

TEST(Replay, EmptyBlocksGiveNoRatio) {
  const Outcome outcome =
      run_streampool({"replay", scratch_file("op,id,bytes,queue\nalloc,1,0,0\n")});
  EXPECT_THAT(outcome.out, ContainsRegex("peak reserved +0 B\n"));
}

TEST(Replay, AnyFileNameIsValidJsonText) {
  const std::string path = scratch_file(kSmallTrace, "\"q\"\\\n\xC3\xA9\xFF.csv");
  const json report = report_of(run_streampool({"replay", path, "--json"}));
  EXPECT_THAT(report.at("trace").get<std::string>(), EndsWith("\"q\"\\\n\u00E9\uFFFD.csv"));
}

TEST(Replay, ALimitThatIsTooLowExitsWith1) {
  const Outcome outcome = run_streampool({"replay", "bench/traces/llama_generate.csv", "--backend",
                                          "sim", "--conf", "limit=1G", "--json"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, ContainsRegex("[Oo]ut of memory"));
  EXPECT_EQ(outcome.out, "");
}

TEST(Replay, ABlockLargerThanTheDeviceExitsWith1) {
  const std::string path = scratch_file("op,id,bytes,queue\nalloc,1,9223372036854775807,0\n");
  EXPECT_EQ(run_streampool({"replay", path, "--backend", "sim"}).exit_code, 1);
  EXPECT_EQ(run_streampool({"replay", path, "--backend", "host"}).exit_code, 1);
}

TEST(Replay, AMalformedTraceExitsWith2) {
  const std::string path = scratch_file("op,id,bytes,queue\nalloc,1,1.23E+09,0\n");
  const Outcome outcome = run_streampool({"replay", path, "--json"});
  EXPECT_EQ(outcome.exit_code, 2);
  EXPECT_THAT(outcome.err, HasSubstr(path + ":2: bytes \"1.23E+09\""));
  EXPECT_EQ(outcome.out, "");
}

constexpr const char* kRecordingStart = "op,id,bytes,queue,detail\nversion,,,,2\n";

TEST(Replay, TakesEveryFormatOnSimAndOnTheHost) {
  for (const std::string name : {"version_1", "version_2", "rmm"}) {
    for (const char* backend : {"sim", "host"}) {
      const json report = report_of(run_streampool(
          {"replay", "test/trace/samples/" + name + ".csv", "--backend", backend, "--json"}));
      EXPECT_EQ(report.at("peak_live_bytes"), 3000512) << name;
      EXPECT_GE(report.at("peak_reserved_bytes"), 3000512) << name;
    }
  }
}

TEST(Replay, WarnsOfARecordingThatWasCutShort) {
  const std::string path = scratch_file(std::string(kRecordingStart) + "alloc,1,64,0,\nalloc,2,6");
  const Outcome outcome = run_streampool({"replay", path, "--json"});
  EXPECT_EQ(report_of(outcome).at("ops"), 1);
  EXPECT_THAT(outcome.err, HasSubstr("warning: " + path + ": the recording has no end row"));
}

// Without mapping, later passes place these blocks worse, and need another segment.
TEST(Replay, ARecordingsPeakIsThatOfItsFirstPass) {
  const std::string rows =
      "alloc,1,2097152,0\nalloc,2,6291456,0\nfree,2,6291456,0\nalloc,3,2097152,0\n";
  const auto peak_of = [](const std::string& content) {
    return report_of(run_streampool({"replay", scratch_file(content), "--backend", "sim", "--conf",
                                     "mapping=off", "--json"}))
        .at("peak_reserved_bytes");
  };
  EXPECT_EQ(peak_of(kRecordingStart + rows + "end\n"), 8 << 20);
  EXPECT_GT(peak_of("op,id,bytes,queue\n" + rows), 8 << 20);
}

TEST(Replay, OnlyTrimsBeforeTheLastAllocationCostWarmDriverCalls) {
  const auto warm_calls = [](const std::string& rows) {
    const std::string path = scratch_file(kRecordingStart + rows + "end\n");
    return report_of(run_streampool({"replay", path, "--backend", "sim", "--json"}))
        .at("warm_driver_calls");
  };
  const std::string rows = "alloc,1,4194304,0\nfree,1,4194304,host\ntrim,,0\n";
  EXPECT_EQ(warm_calls(rows), 0);
  EXPECT_GT(warm_calls(rows + rows), 0);
}

TEST(Replay, ConfBeatsARecordingsKnobsAndLimitRows) {
  for (const char* limit : {"knobs,,,,limit=2M\n", "limit,,2097152\n"}) {
    const std::string path =
        scratch_file(std::string(kRecordingStart) + limit + "alloc,1,4194304,0\nend\n");
    EXPECT_EQ(run_streampool({"replay", path, "--conf", "capacity=1"}).exit_code, 1) << limit;
    EXPECT_EQ(run_streampool({"replay", path, "--conf", "limit=4M"}).exit_code, 0) << limit;
  }
}

TEST(Replay, DoesNotRecordOverItsOwnTrace) {
  const std::string path = scratch_file(kSmallTrace);
  const Outcome outcome =
      run_program({"env", "STREAMPOOL_CONF=record=" + path, kCommand, "replay", path});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(run_streampool({"replay", path, "--conf", "record=" + path}).exit_code, 0);
  EXPECT_EQ(run_program({"cat", path}).out, kSmallTrace);
}

TEST(Replay, ReadsAPipe) {
  const json report = report_of(run_program(
      {"sh", "-c",
       R"(cat bench/traces/lora_varlen.csv | "$0" replay /dev/stdin --backend sim --json)",
       kCommand}));
  EXPECT_EQ(report.at("ops"), 36996);
}

}  // namespace
}  // namespace streampool::test
