// These check what the benchmarks report, and never how fast anything is.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "test/cli/run_program.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kTrace = "op,id,bytes,queue\nalloc,1,67108864,0\nfree,1,67108864,1\n";

// Sanitizer builds do not link jemalloc, and it cannot always be loaded later.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr auto kHostAllocators = {"streampool", "glibc", "umf"};
#else
constexpr auto kHostAllocators = {"streampool", "jemalloc", "glibc", "umf"};
#endif

constexpr const char* kWithUmf = "LD_LIBRARY_PATH=toolchain/umf/fetched/lib";

json run_briefly(const char* backend) {
  const Outcome outcome =
      run_program({"/usr/bin/env", kWithUmf, kCommand, "bench", "--backend", backend, "--trace",
                   scratch_file(kTrace), "--benchmark_min_time=0.001", "--benchmark_format=json"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  return json::parse(outcome.out).at("benchmarks");
}

TEST(Bench, ListsEveryWorkloadForEveryHostAllocator) {
  const Outcome outcome =
      run_program({"/usr/bin/env", kWithUmf, kCommand, "bench", "--benchmark_list_tests"});
  EXPECT_EQ(outcome.exit_code, 0);
  for (const std::string name : kHostAllocators) {
    for (const std::string& benchmark :
         {"pair/" + name + "/256", "pair/" + name + "/1048576", "pair/" + name + "/67108864",
          "random/" + name, "threads/" + name + "/1/real_time", "threads/" + name + "/8/real_time",
          "producer_consumer/" + name + "/real_time"}) {
      EXPECT_THAT(outcome.out, HasSubstr(benchmark + "\n"));
    }
  }
}

TEST(Bench, EveryHostBenchmarkRuns) {
  const json runs = run_briefly("host");
  EXPECT_GE(runs.size(), 8 * kHostAllocators.size());
  for (const json& run : runs) {
    const std::string name = run.at("name");
    if (name.starts_with("replay/")) {
      EXPECT_EQ(run.at("peak_live_bytes"), 67108864);
      EXPECT_EQ(run.contains("footprint"), name.starts_with("replay/streampool/")) << name;
    } else if (name.starts_with("tail/")) {
      EXPECT_GT(run.at("p99.9_ns"), 0) << name;
      EXPECT_GT(run.at("grown_bytes"), 0) << name;
    } else {
      const bool counts_bytes = name.starts_with("copy/") || name.starts_with("growth/");
      EXPECT_GT(run.at(counts_bytes ? "bytes_per_second" : "items_per_second"), 0) << name;
    }
  }
}

TEST(Bench, SimulatedFiguresAreLabelled) {
  const json runs = run_briefly("sim");
  EXPECT_EQ(runs.size(), 31U);
  for (const json& run : runs) {
    EXPECT_EQ(run.at("label"), "simulated");
  }
}

TEST(Bench, OneOffWorkHasAFootprintOrRunsOutOfMemory) {
  const Outcome outcome = run_program(
      {"/usr/bin/env", "STREAMPOOL_SIM_MEMORY=4G", kCommand, "bench", "--backend", "sim",
       "--benchmark_filter=^once/.*/(features|log)/", "--benchmark_format=json"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  const json runs = json::parse(outcome.out).at("benchmarks");
  EXPECT_EQ(runs.at(0).at("error_message"), "out of memory");
  // The old array and the new, of about 900 MiB each, in a device that has its memory back.
  EXPECT_NEAR(runs.at(1).at("peak_live_bytes").get<double>() / (1 << 20), 1800, 10);
  EXPECT_GE(runs.at(1).at("footprint"), 1);
  EXPECT_LE(runs.at(1).at("footprint"), 1.05);
}

TEST(Bench, FootprintAgreesWithTheReplayCommand) {
  const std::string trace = "bench/traces/lora_varlen.csv";
  const json report =
      json::parse(run_streampool({"replay", trace, "--backend", "sim", "--json"}).out);
  const json runs =
      json::parse(run_streampool({"bench", "--backend", "sim", "--trace", trace,
                                  "--benchmark_filter=replay", "--benchmark_format=json"})
                      .out);
  EXPECT_DOUBLE_EQ(
      runs.at("benchmarks").at(0).at("footprint").get<double>(),
      report.at("peak_reserved_bytes").get<double>() / report.at("peak_live_bytes").get<double>());
}

TEST(Compare, FillsARowForEachHostAllocator) {
  const Outcome outcome =
      run_program({"bench/compare.sh", kCommand, scratch_file(kTrace, "a b.csv")});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_THAT(outcome.out, StartsWith("No GPU"));
  EXPECT_THAT(outcome.out, ContainsRegex("[|] +a b [|] +Mean [|]\n"));
  for (const std::string name : kHostAllocators) {
    const std::string row = "\n[|] " + (name == "umf" ? "UMF, disjoint" : name) + " +[|]";
    // A trace and its mean or sum, the footprints of those that have none, and the pairs.
    EXPECT_THAT(outcome.out, ContainsRegex(row + "( +[0-9.]+ [|]){2}\n"));
    EXPECT_EQ(testing::Value(outcome.out, ContainsRegex(row + "( +- [|]){2}\n")),
              name != "streampool");
    EXPECT_THAT(outcome.out, ContainsRegex(row + "( +[0-9.]+ [|]){8}\n"));
  }
}

// The tables from these results, in which what the command printed follows its column and row.
std::string table_of(const std::string& figure, const std::string& results) {
  return run_program({"/usr/bin/awk", "-v", "figure=" + figure, "-f", "bench/table.awk",
                      scratch_file(results, "results")})
      .out;
}

TEST(Compare, TakesTheGeometricMeanOnlyOfAWholeRow) {
  EXPECT_EQ(table_of("footprint",
                     "column x\nrow a\n \"footprint\": 1e+00,\nrow b\n \"footprint\": 2e+00\n"
                     "column y\nrow a\n \"footprint\": 4e+00\nrow b\n"
                     " \"error_message\": \"out of memory\",\n"),
            "|   |     x |             y |  Mean |\n"
            "|---|-------|---------------|-------|\n"
            "| a | 1.000 |         4.000 | 2.000 |\n"
            "| b | 2.000 | out of memory |     - |\n");
}

TEST(Compare, KeepsTracesOfOneNameApart) {
  EXPECT_THAT(table_of("footprint",
                       "column run\nrow a\n \"footprint\": 1e+00\n"
                       "column run\nrow a\n \"footprint\": 4e+00\n"),
              HasSubstr("| a | 1.000 | 4.000 | 2.000 |\n"));
}

TEST(Compare, ShowsTheMedianOfRepetitions) {
  std::string results = "column pairs\nrow a\n";
  for (const auto& [aggregate, time] : {std::pair("mean", "3"), {"median", "2"}, {"stddev", "1"}}) {
    results += std::string(" \"run_name\": \"pair/peer/256\",\n \"aggregate_name\": \"") +
               aggregate + "\",\n \"real_time\": " + time + ",\n";
  }
  EXPECT_THAT(table_of("pairs", results), ContainsRegex("\n[|] a [|] +2.0 [|]"));
}

TEST(Compare, RefusesABadTraceBeforeMeasuring) {
  const Outcome outcome = run_program({"bench/compare.sh", kCommand, "absent.csv"});
  EXPECT_EQ(outcome.exit_code, 2);
  EXPECT_THAT(outcome.err, HasSubstr("absent.csv: cannot be read"));
  EXPECT_EQ(outcome.out, "");
}

}  // namespace
}  // namespace streampool::test
