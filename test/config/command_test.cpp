// streampool config
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "test/cli/run_program.hpp"
#include "test/config/environment.hpp"

namespace streampool::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;
using Arguments = std::vector<std::string>;
using Config = CleanEnvironment;

std::string output_of(Arguments arguments) {
  arguments.insert(arguments.begin(), "config");
  const Outcome outcome = run_streampool(arguments);
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  return outcome.out;
}

json json_of(Arguments arguments) {
  arguments.emplace_back("--json");
  return json::parse(output_of(std::move(arguments)));
}

TEST_F(Config, PrintsEachValueAndWhereItCameFrom) {
  set(kUr, "device:,16");
  set_file("\nmax_wait=20ms");
  set(kConf, "max_idle=1g");
  const std::string text = output_of({"limit=1.5GiB", "--backend", "level_zero"});
  EXPECT_THAT(text, ContainsRegex("\nlimit +1536M +argument: limit=1.5GiB\n"));
  EXPECT_THAT(text, ContainsRegex("\nmax_idle +1G +STREAMPOOL_CONF: max_idle=1g\n"));
  EXPECT_THAT(text, ContainsRegex("\nmax_wait +20ms +[^\n]*Pool.conf, line 2: max_wait=20ms\n"));
  EXPECT_THAT(text, ContainsRegex("\ncapacity +16 +UR_L0_USM_ALLOCATOR: device.capacity=16\n"));
  EXPECT_THAT(text, ContainsRegex("\nmapping +auto +default\n"));
}

TEST_F(Config, GivesBytesAndSecondsInJson) {
  set(kConf, "limit=2 gb");
  const json knobs = json_of({"max_wait=500ms,record=Caf\xE9.csv"}).at("knobs");
  EXPECT_EQ(knobs.at("limit"),
            json({{"value", 2147483648}, {"source", kConf}, {"setting", "limit=2 gb"}}));
  EXPECT_EQ(knobs.at("max_idle"),
            json({{"value", nullptr}, {"source", "default"}, {"setting", nullptr}}));
  EXPECT_EQ(knobs.at("max_wait").at("value"), 0.5);
  EXPECT_EQ(knobs.at("pooling").at("value"), true);
  EXPECT_EQ(knobs.at("capacity").at("value"), "auto");
  EXPECT_EQ(knobs.at("record").at("value"), "Caf\uFFFD.csv");
}

TEST_F(Config, SaysWhatAPercentageIsOfWithNoGpu) {
  set(kConf, "cuda:1.limit=80%,host.limit=100%");
  EXPECT_EQ(json_of({"--backend", "cuda"}).at("percent_of"), nullptr);
  const json gpu = json_of({"--backend", "cuda", "--device", "1"});
  EXPECT_EQ(gpu["knobs"]["limit"]["value"], 64ULL << 30);
  EXPECT_EQ(gpu["percent_of"]["bytes"], 80ULL << 30);
  EXPECT_THAT(output_of({"--backend", "cuda", "--device", "1"}),
              HasSubstr("80.00 GiB: the simulated device's memory, as there is no cuda:1"));
  const json pinned = json_of({"--backend", "cuda", "--kind", "Host"});
  EXPECT_EQ(pinned["percent_of"]["memory"], "this machine's memory");
  EXPECT_EQ(pinned["knobs"]["limit"]["value"], pinned["percent_of"]["bytes"]);
}

TEST_F(Config, TranslatesAUrString) {
  const json translated = json_of({"--from-ur", ";1g;device:,16"});
  EXPECT_EQ(translated.at("enable_buffers"), true);
  EXPECT_EQ(translated.at("max_pool_size"), 1 << 30);
  EXPECT_EQ(translated.at("kinds").at("device"),
            json({{"max_poolable_size", 4 << 20}, {"capacity", 16}, {"slab_min_size", 64 << 10}}));
  EXPECT_EQ(json_of({translated.at("streampool_conf")})["knobs"]["capacity"]["value"], 16);
  const std::string text = output_of({"--from-ur", ";1g;device:,16"});
  EXPECT_THAT(text, ContainsRegex("\nshared +0 +0 +2M\n"));
  EXPECT_THAT(text, HasSubstr("\nSTREAMPOOL_CONF='max_idle=1G,device.capacity=16'\n"));
}

TEST_F(Config, HelpHasEveryKnob) {
  const std::string help = output_of({"--help"});
  const json knobs = json_of({}).at("knobs");
  for (const auto& knob : knobs.items()) EXPECT_THAT(help, HasSubstr("\n  " + knob.key() + "="));
  EXPECT_THAT(help, HasSubstr("\n  limit=none\n      A hard cap on reserved bytes"));
}

TEST_F(Config, ExitsWith2AndPrintsOnlyTheCause) {
  const std::vector<std::pair<Arguments, std::string>> cases{
      {{"config", "limt=1G", "--json"}, "the nearest is limit"},
      {{"config", "limit=1M,initial_size=1M"}, "is above limit"},
      {{"config", "--kind", "pinned"}, "unknown kind \"pinned\""},
      {{"config", "--device", "-1"}, "--device"},
      {{"config", "--from-ur", "32M"}, "\"32M\""},
      {{"config", "limit=1G", "--from-ur", "1"}, "excludes"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run_streampool(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
}

}  // namespace
}  // namespace streampool::test
