// JSON, Prometheus text, leak lists and out-of-memory messages.
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "test/statistics/fixture.hpp"

namespace streampool::test {
namespace {

using testing::HasSubstr;
using Text = OnSim;

TEST_F(Text, JsonHoldsTheSnapshotAndKeepsTagsAsText) {
  const Pool pool(device);
  const Buffer buffer(pool, 1000, a);
  pool.set_tag(buffer.data(), "\"},\\ \xC3\xA9 \xFF");
  const Snapshot snapshot = pool.snapshot();
  const nlohmann::json json = nlohmann::json::parse(to_json(snapshot));
  EXPECT_EQ(json["simulated"], true);
  EXPECT_EQ(json["kind"], "device");
  EXPECT_EQ(json["stats"]["requested_bytes"], 1000);
  EXPECT_EQ(json["stats"]["peak_reserved_bytes"], 2 * kMebibyte);
  EXPECT_EQ(json["buckets"][0]["size"], 1024);
  EXPECT_EQ(json["queues"][0]["allocations"], 1);
  ASSERT_EQ(json["blocks"].size(), snapshot.blocks.size());
  EXPECT_EQ(json["blocks"][0]["tag"], "\"},\\ \xC3\xA9 \xEF\xBF\xBD");
  EXPECT_EQ(std::stoull(json["blocks"][0]["address"].get<std::string>(), nullptr, 16),
            reinterpret_cast<std::uintptr_t>(buffer.data()));
}

TEST_F(Text, PrometheusHasEachFamilyOnceAndEachSeriesOnce) {
  const Pool first(device);
  const Pool second(device, MemoryKind::host);
  const Buffer one(first, 1000, a);
  const Buffer another(second, kMebibyte, b);
  const std::vector snapshots{first.snapshot(), second.snapshot()};

  std::istringstream lines(to_prometheus(snapshots));
  std::map<std::string, std::string> types;
  std::map<std::string, std::string> values;
  std::string family;
  for (std::string line; std::getline(lines, line);) {
    const std::string last_word = line.substr(line.rfind(' ') + 1);
    if (line.starts_with("# TYPE ")) {
      family = line.substr(7, line.rfind(' ') - 7);
      EXPECT_TRUE(types.emplace(family, last_word).second) << line;
      EXPECT_EQ(last_word, family.ends_with("_total") ? "counter" : "gauge");
    } else if (!line.starts_with("# HELP ")) {
      EXPECT_THAT(line, testing::MatchesRegex(family + R"(\{([a-z]+="[a-z0-9_]+",?)+\} [0-9]+)"));
      EXPECT_TRUE(values.emplace(line.substr(0, line.rfind(' ')), last_word).second) << line;
    }
  }
  const auto labels = [&](std::size_t index, const std::string& kind) {
    return "{pool=\"" + std::to_string(snapshots[index].pool) +
           R"(",backend="sim",device="0",kind=")" + kind + '"';
  };
  EXPECT_EQ(values["streampool_requested_bytes" + labels(0, "device") + "}"], "1000");
  EXPECT_EQ(
      values["streampool_bucket_allocations_total" + labels(1, "host") + R"(,size="1048576"})"],
      "1");
}

TEST_F(Text, TheLeakListNamesLiveBlocksLargestFirst) {
  const Pool pool(device);
  cycle(pool, 4096);
  EXPECT_EQ(to_leak_list(pool.snapshot()), "");
  const Buffer small(pool, 100, a);
  const Buffer large(pool, 50000, a);
  pool.set_tag(large.data(), "cache");
  EXPECT_THAT(to_leak_list(pool.snapshot()),
              testing::MatchesRegex(
                  "50100 bytes are live in pool [0-9]+, of device memory on sim device 0\n"
                  "  50000 bytes at 0x[0-9a-f]+, from queue [0-9]+: cache\n"
                  "  100 bytes at 0x[0-9a-f]+, from queue [0-9]+\n"));
}

TEST_F(Text, OutOfMemoryTellsWhereItWentAndALimitThatWouldDo) {
  const Pool pool(device, "limit=64M");
  std::vector<Buffer> blocks;
  for (const char* tag : {"weights", "activations", "weights", ""}) {
    pool.set_tag(blocks.emplace_back(pool, 10 * kMebibyte, a).data(), tag);
  }
  EXPECT_EQ(failure_of(pool, 30 * kMebibyte, a),
            "out of memory: asked for 31457280 bytes (30.0 MiB)\n"
            "  the pool has 40.0 MiB allocated, 0.0 MiB pending and 0.0 MiB cached, in 40.0 MiB "
            "reserved\n"
            "  it has a limit of 64.0 MiB; the device has " +
                std::to_string(device.memory_info().free_bytes / kMebibyte) +
                ".0 MiB free of 81920.0 MiB\n"
                "  largest tags: \"weights\" 20.0 MiB, \"activations\" 10.0 MiB\n"
                "  what would help: free at least 6.0 MiB of live blocks; or raise limit to 70M; "
                "or set overflow=SIZE, to go on slowly in host memory");
  pool.set_limit(70 * kMebibyte);
  EXPECT_EQ(failure_of(pool, 30 * kMebibyte, a), "it fitted");
}

TEST_F(Text, OutOfMemoryAdviceFitsTheCause) {
  EXPECT_THAT(failure_of(Pool(device), 81 * kGibibyte, a), HasSubstr("exceeds the whole device"));
  EXPECT_THAT(failure_of(Pool(device, Budget(4 * kMebibyte)), 6 * kMebibyte, a),
              HasSubstr("what would help: raise the budget to 6.0 MiB"));
  {
    const Buffer elsewhere(Pool(device), 60 * kGibibyte, a);
    EXPECT_THAT(failure_of(Pool(device), 30 * kGibibyte, a), HasSubstr("in use outside this pool"));
  }
  {
    const Pool pool(device, "limit=4M,max_wait=0,max_pending=none");
    a.submit([] {});
    cycle(pool, 4 * kMebibyte);
    EXPECT_THAT(failure_of(pool, kMebibyte, b),
                testing::AllOf(HasSubstr("4.0 MiB pending"), HasSubstr("synchronize the queues")));
  }
  const Pool pool(device, "limit=4M");
  std::array<Buffer, 4> blocks;
  for (Buffer& block : blocks) block = Buffer(pool, kMebibyte, a);
  blocks[0].reset();
  blocks[2].reset();
  EXPECT_THAT(failure_of(pool, 2 * kMebibyte, a), HasSubstr("scattered among the cached memory"));
}

}  // namespace
}  // namespace streampool::test
