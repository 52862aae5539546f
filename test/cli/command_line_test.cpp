#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "test/cli/run_program.hpp"

namespace streampool::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr const char* kTrace = "bench/traces/llama_generate.csv";

TEST(Info, ListsEveryBackendWithItsDevicesOrAReason) {
  const Outcome outcome = run_streampool({"info"});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(outcome.out, ContainsRegex("cuda +unavailable: [^\n]+\n"));
  EXPECT_THAT(outcome.out, ContainsRegex("level_zero +unavailable: [^\n]+\n"));
  EXPECT_THAT(outcome.out, ContainsRegex("host +[^\n]*(jemalloc|mmap)[^\n]*\n +device 0: "));
  EXPECT_THAT(outcome.out, ContainsRegex("sim +[^\n]+\n +device 0: [^\n]*simulated"));
}

TEST(CommandLine, ACustomBackendHasKnobsButCannotBeOpened) {
  EXPECT_THAT(run_streampool({"config", "--backend", "custom", "custom:0.limit=1G"}).out,
              ContainsRegex("\nlimit +1G "));
  EXPECT_EQ(run_streampool({"replay", kTrace, "--backend", "custom"}).exit_code, 2);
}

TEST(CommandLine, HelpIsNoError) {
  const Outcome outcome = run_streampool({"bench", "--help"});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(outcome.out, HasSubstr("--benchmark_filter"));
}

TEST(CommandLine, OutputThatCannotBeWrittenExitsWith3) {
  const Outcome outcome = run_program({"sh", "-c", "\"$0\" info >/dev/full", kCommand});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
}

struct BadInput {
  const char* name;
  std::vector<std::string> arguments;
  const char* cause;
};

class Refused : public testing::TestWithParam<BadInput> {};

TEST_P(Refused, ExitsWith2AndNamesTheCause) {
  const Outcome outcome = run_streampool(GetParam().arguments);
  EXPECT_EQ(outcome.exit_code, 2);
  EXPECT_THAT(outcome.err, HasSubstr(GetParam().cause));
}

std::vector<BadInput> bad_inputs() {
  return {
      {"NoCommand", {}, "Usage"},
      {"UnknownCommand", {"repaly", kTrace}, "no command is named 'repaly'"},
      {"PythonsRun", {"run", "train.py"}, "python -m streampool run"},
      {"PythonsConvert", {"convert", "a.pickle", "-o", "a.csv"}, "python -m streampool convert"},
      {"UnknownFlag", {"replay", kTrace, "--fast"}, "--fast"},
      {"NoTrace", {"replay"}, "TRACE"},
      {"AbsentTrace", {"replay", "absent.csv"}, "absent.csv: cannot be read"},
      {"Directory", {"replay", "bench/traces"}, "Is a directory"},
      {"UnknownBackend", {"replay", kTrace, "--backend", "hip"}, "hip"},
      {"NoCudaDevice", {"replay", kTrace, "--backend", "cuda"}, "CUDA"},
      {"NoLevelZeroDevice", {"replay", kTrace, "--backend", "level_zero"}, "Level Zero"},
      {"UnknownKnob", {"replay", kTrace, "--conf", "colour=red"}, "colour"},
      {"BadKnobValue", {"replay", kTrace, "--conf", "limit=lots"}, "lots"},
      {"BenchWithoutDevice", {"bench", "--backend", "cuda"}, "CUDA"},
      {"UnknownBenchFlag", {"bench", "--benchmark_fliter=pair"}, "--benchmark_fliter"},
      {"BadBenchFlagValue", {"bench", "--benchmark_format=xml"}, "bad value"},
      {"FilterWithoutMatch", {"bench", "--benchmark_filter=none"}, "selects nothing"},
      {"AbsentBenchTrace", {"bench", "--trace", "absent.csv"}, "absent.csv: cannot be read"},
      {"PeerOnHost", {"bench", "--peer", "shim.so"}, "needs the cuda backend"},
  };
}

INSTANTIATE_TEST_SUITE_P(CommandLine, Refused, testing::ValuesIn(bad_inputs()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace streampool::test
