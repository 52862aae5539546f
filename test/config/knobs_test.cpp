// The table of knobs, and their values.
#include <gtest/gtest.h>

#include <chrono>
#include <fstream>
#include <initializer_list>
#include <iterator>
#include <utility>

#include "test/config/environment.hpp"
#include "test/config/resolved.hpp"

namespace streampool::test {
namespace {

using std::chrono::milliseconds;
using Cases = std::initializer_list<std::pair<std::string, std::string>>;
using Knobs = CleanEnvironment;

TEST_F(Knobs, AreDocumentedAsTheTableHasThem) {
  std::string table = "\n| Knob | Default | Meaning |\n|-|-|-|\n";
  for (const config::Knob& knob : config::knobs()) {
    table += "| `" + std::string(knob.name) + "` | `" + knob.default_text() + "` | " +
             std::string(knob.meaning) + " |\n";
  }
  std::ifstream file("docs/knobs.md");
  const std::string page(std::istreambuf_iterator<char>(file), {});
  EXPECT_TRUE(page.find(table + "\n") != std::string::npos) << "docs/knobs.md must hold:" << table;
}

TEST_F(Knobs, EachSetTheirOwnField) {
  const config::Config config =
      resolved(
          "limit=9G,initial_size=8M,max_idle=7M,release_threshold=6M,release_after=5ms,mapping=off,"
          "max_pending=4M,max_wait=3ms,max_poolable_size=1M,capacity=3,slab_size=16M,"
          "min_bucket_size=1K,zero_init=on,read_only=yes,record=A.csv,streams_outlive_pool=1,"
          "debug=1,quarantine=5M")
          .config;
  EXPECT_EQ(config.pool.limit, 9 * kGibibyte);
  EXPECT_EQ(config.pool.initial_size, 8 * kMebibyte);
  EXPECT_EQ(config.pool.max_idle, 7 * kMebibyte);
  EXPECT_EQ(config.pool.release_threshold, 6 * kMebibyte);
  EXPECT_EQ(config.pool.release_after, milliseconds(5));
  EXPECT_EQ(config.pool.mapping, engine::Mapping::kOff);
  EXPECT_EQ(config.pool.max_pending, 4 * kMebibyte);
  EXPECT_EQ(config.pool.max_wait, milliseconds(3));
  EXPECT_EQ(config.pool.max_poolable_size, kMebibyte);
  EXPECT_EQ(config.pool.capacity, 3U);
  EXPECT_EQ(config.pool.min_growth, 16 * kMebibyte);
  EXPECT_EQ(config.pool.min_bucket_size, kKibibyte);
  EXPECT_EQ(config.record, "A.csv");
  EXPECT_TRUE(config.pool.debug);
  EXPECT_EQ(config.pool.quarantine, 5 * kMebibyte);
  EXPECT_TRUE(config.pool.zero_init && config.read_only && config.streams_outlive_pool);
}

TEST_F(Knobs, TakeTheirDefaultsAsPrinted) {
  for (const config::Knob& knob : config::knobs()) {
    const std::string setting = std::string(knob.name) + "=" + knob.default_text();
    EXPECT_EQ(value_of(knob.name, setting), knob.default_text());
  }
}

TEST_F(Knobs, TakeSizesAsPeopleTypeThem) {
  for (const auto& [typed, size] : Cases{{"512M", "512M"},
                                         {"1.5GiB", "1536M"},
                                         {"2 gb", "2G"},
                                         {"4Gi", "4G"},
                                         {".5k", "512"},
                                         {"1000 bytes", "1000"},
                                         {"4096B", "4K"},
                                         {"80%", "64G"},
                                         {"12.5 %", "10G"},
                                         {"100%", "80G"},
                                         {"\"4G\"", "4G"},
                                         {"NONE", "none"},
                                         {"2147483648", "2G"}}) {
    EXPECT_EQ(value_of("limit", "limit=" + typed), size);
  }
  EXPECT_EQ(value_of("max_wait", "max_wait=1.001 S"), "1001ms");
  EXPECT_EQ(value_of("release_after", "release_after=120s"), "2min");
}

TEST_F(Knobs, BadOnesAreQuotedWithTheCause) {
  for (const auto& [bad, cause] : Cases{{"limit", "expected name=value"},
                                        {"limit:", "expected name=value"},
                                        {"limit=", "the value is missing"},
                                        {"=1G", "the name is missing"},
                                        {"[", "expected a section"},
                                        {"limit=[1G", "expected a size"},
                                        {"limit=-1", "expected a size"},
                                        {"limit=1 024", "expected a size"},
                                        {"limit=1.2.3G", "expected a size"},
                                        {"limit=1bb", "expected a size"},
                                        {"limit=" + std::string(30, '9'), "the value is too large"},
                                        {"limit=1,5G", "a comma in a number"},
                                        {"limit=1,024", "a comma in a number"},
                                        {"limit=1.024", "bytes have no fractions"},
                                        {"limit=0.8", "bytes have no fractions"},
                                        {"limit=101%", "a percentage is at most 100"},
                                        {"limit=1G max_wait=0", "put a comma between"},
                                        {"record=a.csv limit=1G", "put a comma between"},
                                        {"record='a.csv", "a value that starts with a quote"},
                                        {"record=true", "expected a file's path"},
                                        {"record=traces/", "expected a file's path"},
                                        {"min_bucket_size=2049K", "the most is 2M"},
                                        {"min_bucket_size=1%", "expected a size"},
                                        {"slab_size=none", "expected a size"},
                                        {"slab_size=65T", "the most is 64T"},
                                        {"capacity=1.5", "expected a whole number"},
                                        {"capacity=4M", "expected a whole number"},
                                        {"version=0", "the first version is 1"}}) {
    const std::string quoted = '"' + bad + "\": ";
    EXPECT_TRUE(is_rejected("max_wait=0," + bad, quoted + cause));
  }
}

TEST_F(Knobs, AnUnknownOneNamesTheNearest) {
  for (const auto& [typed, nearest] : Cases{{"limt", "limit"},
                                            {"memory_limit", "limit"},
                                            {"max-idle", "max_idle"},
                                            {"MaxPoolableSize", "max_poolable_size"},
                                            {"SlabMinSize", "slab_size"},
                                            {"threshold", "release_threshold"},
                                            {"hots.limit", "host"},
                                            {"levelzero.limit", "level_zero"}}) {
    EXPECT_TRUE(is_rejected(typed + "=1M", "the nearest is " + nearest));
  }
}

TEST_F(Knobs, ALongOrUnprintableOneIsQuotedReadably) {
  EXPECT_TRUE(is_rejected(std::string(100'000, 'x'), '"' + std::string(200, 'x') + "...\": "));
  EXPECT_TRUE(is_rejected("limit=\x1b[0m", R"("limit=\x1b[0m")"));
}

TEST_F(Knobs, PoolingAndTheLargestPoolableSizeAgree) {
  for (const auto& [knobs, outcome] : Cases{{"pooling=false", "false 0"},
                                            {"max_poolable_size=0", "false 0"},
                                            {"pooling=false,max_poolable_size=1M", "false 0"},
                                            {"pooling=true,max_poolable_size=0", "false 0"},
                                            {"max_poolable_size=1M,pooling=true", "true 1M"},
                                            {"max_poolable_size=1M,pooling=0,pooling=1", "true 1M"},
                                            {"max_poolable_size=0,pooling=true", "true none"}}) {
    EXPECT_EQ(value_of("pooling", knobs) + " " + value_of("max_poolable_size", knobs), outcome)
        << knobs;
  }
  EXPECT_EQ(resolved("Pooling=off").origins.at("max_poolable_size").text, "Pooling=off");
}

TEST_F(Knobs, RecordKeepsItsPathAsWritten) {
  for (const auto& [typed, path] : Cases{{" /My Runs/Bob's#1.CSV ", "/My Runs/Bob's#1.CSV"},
                                         {"\"a,b;c=d #e.csv\"", "a,b;c=d #e.csv"},
                                         {"'say \"x\",y'", "say \"x\",y"},
                                         {"None", ""},
                                         {"off", ""}}) {
    const config::Config config = resolved("RECORD=" + typed + ",limit=1G").config;
    EXPECT_EQ(config.record, path);
    EXPECT_EQ(config.pool.limit, kGibibyte);
  }
}

}  // namespace
}  // namespace streampool::test
