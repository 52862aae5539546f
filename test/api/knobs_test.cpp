// Knob strings, in code and in STREAMPOOL_CONF.
#include <array>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <utility>

#include "test/api/fixture.hpp"
#include "test/support/driver_usage.hpp"

namespace streampool::test {
namespace {

constexpr std::array kBadSettings{"limit",
                                  "limit=",
                                  "limit:",
                                  "limit=1G:",
                                  "limit=[1G",
                                  "colour=blue",
                                  "=1G",
                                  "limit=-1",
                                  "limit=123456789012345678901234567890",
                                  "limit=1X",
                                  "limit=1e9",
                                  "limit=nan",
                                  "limit=inf",
                                  "limit=1G=2G",
                                  "initial_size=none",
                                  "mapping=Maybe",
                                  "max_wait=5",
                                  "max_pending=-1M",
                                  "release_after=soon",
                                  "streams_outlive_pool=2"};

void set_environment(const std::string& knobs) {
  setenv("STREAMPOOL_CONF", knobs.c_str(), /*replace=*/1);
}

std::string in_quotes(const std::string& text) { return '"' + text + '"'; }

using Knobs = Api;

TEST_P(Knobs, HaveManySpellings) {
  const std::initializer_list<std::pair<const char*, std::size_t>> spellings{
      {"", no_limit},
      {"limit=none", no_limit},
      {"limit=0", 0},
      {"limit=4194304", 4 * kMebibyte},
      {"limit=4096k", 4 * kMebibyte},
      {"limit=512MB", 512 * kMebibyte},
      {"limit=1.5GiB", 1536 * kMebibyte},
      {"limit=2T", 2048 * kGibibyte},
      {" LIMIT = 8 m ", 8 * kMebibyte},
      {"limit=1G,limit=2G", 2 * kGibibyte},
      {",mapping=auto;limit=1G\nmax_wait=1.5s,", kGibibyte},
      {"max_wait=500us,max_pending=auto,release_after=none,release_threshold=none,limit=3G",
       3 * kGibibyte},
      {"max_wait=20ms,max_pending=none,streams_outlive_pool=false,initial_size=0,limit=4G",
       4 * kGibibyte}};
  for (const auto& [knobs, limit] : spellings) {
    EXPECT_EQ(Pool(device(), knobs).limit(), limit) << knobs;
  }
}

TEST_P(Knobs, BadOnesAreQuotedAndNothingIsHalfApplied) {
  const DriverUsage usage(device());
  const Budget budget(kGibibyte);
  for (const std::string bad : kBadSettings) {
    const std::string knobs = "mapping=on,initial_size=64M,limit=128M," + bad + ",max_wait=0";
    EXPECT_TRUE(is_invalid(in_quotes(bad), [&] { Pool(device(), budget, knobs); })) << bad;
  }
  EXPECT_EQ(budget.reserved_bytes(), 0U);
  EXPECT_TRUE(usage.is_about(0));
  EXPECT_EQ(Pool(device()).limit(), no_limit);
}

TEST_P(Knobs, AnUnknownOneIsAnsweredWithTheNearest) {
  EXPECT_TRUE(is_invalid("nearest is release_threshold", [] { Pool(device(), "threshold=1G"); }));
}

TEST_P(Knobs, BadOnesInTheEnvironmentAreTracedToIt) {
  for (const std::string bad : kBadSettings) {
    set_environment("limit=128M," + bad);
    EXPECT_TRUE(is_invalid(in_quotes(bad) + " in STREAMPOOL_CONF", [] { Pool(device(), ""); }));
  }
  set_environment("");
  EXPECT_EQ(Pool(device()).limit(), no_limit);
}

TEST_P(Knobs, InCodeBeatTheEnvironmentOneByOne) {
  set_environment("limit=64M,initial_size=8M");
  EXPECT_EQ(Pool(device()).limit(), 64 * kMebibyte);
  EXPECT_EQ(Pool(device(), "limit=none").limit(), no_limit);
  const Pool pool = make_pool("limit=32M");
  EXPECT_EQ(pool.limit(), 32 * kMebibyte);
  EXPECT_EQ(reserved(pool), 8 * kMebibyte);
}

TEST_P(Knobs, ReachOnlyThePoolsOfTheirScope) {
  const std::string backend(to_string(GetParam()));
  set_environment("limit=1G,host.limit=2G," + backend + ":0.limit=3G," + backend + ":1.limit=4G");
  EXPECT_EQ(Pool(device()).limit(), 3 * kGibibyte);
  EXPECT_EQ(Pool(device(), MemoryKind::host).limit(), 2 * kGibibyte);
  EXPECT_EQ(Pool(foreign_device()).limit(), kGibibyte);
}

TEST_P(Knobs, TakeAPercentageOfTheDevicesMemory) {
  EXPECT_EQ(Pool(device(), "limit=25%").limit(), device().memory_info().total_bytes / 4);
}

TEST_P(Knobs, MappingDecidesWhetherHolesAreJoined) {
  const auto joins_holes = [&](const std::string& knobs) {
    const Pool pool(device(), knobs);
    const std::vector<Buffer> kept = fragment(pool, 4, 16 * kMebibyte);
    use_and_free(pool, 32 * kMebibyte, a());
    return pool.stats().stitches > 0;
  };
  EXPECT_TRUE(joins_holes("mapping=on"));
  EXPECT_FALSE(joins_holes("mapping=off"));
  EXPECT_EQ(joins_holes("mapping=auto"), GetParam() != Backend::host);
  EXPECT_EQ(joins_holes(""), GetParam() != Backend::host);
}

INSTANTIATE_TEST_SUITE_P(, Knobs, all_backends(), Api::name);

}  // namespace
}  // namespace streampool::test
