// Scopes, files, and which source wins.
#include "src/config/sources.hpp"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <stdexcept>
#include <string>

#include "test/config/environment.hpp"
#include "test/config/resolved.hpp"

namespace streampool::test {
namespace {

using enum MemoryKind;
using Scopes = CleanEnvironment;
using Sources = CleanEnvironment;
using AFile = CleanEnvironment;

TEST_F(Scopes, TheMoreSpecificWinsWhateverTheOrder) {
  const auto limit = [](config::Target target) {
    return value_of("limit",
                    "cuda:1.shared.limit=8, CUDA : 1 . limit=7, write_combined.limit=6, "
                    "cuda.host.limit=5, host.limit=4, shared.limit=3, cuda.limit=2, limit=1",
                    target);
  };
  EXPECT_EQ(limit({Backend::cuda, 1, shared}), "8");
  EXPECT_EQ(limit({Backend::cuda, 1, device}), "7");
  EXPECT_EQ(limit({Backend::cuda, 1, write_combined}), "6");
  EXPECT_EQ(limit({Backend::cuda, 1, host}), "5");
  EXPECT_EQ(limit({Backend::sim, 1, host}), "4");
  EXPECT_EQ(limit({Backend::cuda, 0, shared}), "3");
  EXPECT_EQ(limit({Backend::cuda, 0, read_only_shared}), "2");
  EXPECT_EQ(limit({Backend::level_zero, 1, device}), "1");
}

TEST_F(Scopes, HostIsPinnedMemoryAndWithANumberTheBackend) {
  EXPECT_EQ(value_of("limit", "host.limit=1G", {Backend::cuda, 0, write_combined}), "1G");
  EXPECT_EQ(value_of("limit", "host.limit=1G", {Backend::host, 0, device}), "none");
  EXPECT_EQ(value_of("limit", "host:0.limit=1G", {Backend::host, 0, device}), "1G");
  EXPECT_EQ(value_of("limit", "host:0.limit=1G", {Backend::cuda, 0, device}), "none");
}

TEST_F(Scopes, AReadOnlySharedPoolTakesTheKnobsOfThatKind) {
  set(kConf, "shared.limit=1G,read_only_shared.limit=2G");
  EXPECT_EQ(value_of("limit", "read_only=true", {Backend::cuda, 0, shared}), "2G");
  EXPECT_EQ(value_of("limit", "read_only=false", {Backend::cuda, 0, shared}), "1G");
}

TEST_F(Scopes, MappingIsForDeviceMemory) {
  EXPECT_EQ(value_of("mapping", "mapping=on", {Backend::cuda, 0, host}), "auto");
  EXPECT_EQ(value_of("mapping", "device.mapping=on"), "on");
  EXPECT_EQ(value_of("mapping", "mapping=Single"), "single");
  EXPECT_TRUE(is_rejected("host.mapping=on", "only device memory"));
}

TEST_F(Scopes, BadOnesAreRefusedWhicheverPoolIsMade) {
  EXPECT_TRUE(is_rejected("sim:3.limit=lots", "\"sim:3.limit=lots\": expected a size"));
  EXPECT_TRUE(is_rejected("device:1.limit=1G", "such as cuda:1"));
  EXPECT_TRUE(is_rejected("cuda:.limit=1G", "such as cuda:1"));
  EXPECT_TRUE(is_rejected("cuda:4294967296.limit=1G", "no such device"));
  EXPECT_TRUE(is_rejected("host:limit=1G", "ends with a dot"));
  EXPECT_TRUE(is_rejected("cuda:1.host.limit=1G", "no one device"));
  EXPECT_TRUE(is_rejected("[host] shared.limit=1G", "two kinds"));
  EXPECT_TRUE(is_rejected("shared.read_only=true", "no scope"));
}

TEST_F(Sources, CodeBeatsTheVariableWhichBeatsTheFileWhichBeatsUr) {
  set(kUr, "1;1M;device:1M,1,1M");
  const std::string path = set_file("capacity=2\nslab_size=2M\n[level_zero:0]\nmax_idle=2M");
  set(kConf, "level_zero:0.slab_size=3M,max_idle=3M");
  const config::Effective effective = resolved("slab_size=4M", {Backend::level_zero});
  EXPECT_EQ(changes_in(effective), "max_idle=3M,max_poolable_size=1M,capacity=2,slab_size=4M");
  EXPECT_EQ(effective.origins.at("max_poolable_size").place(), kUr);
  EXPECT_EQ(effective.origins.at("capacity").place(), path + ", line 1");
  EXPECT_EQ(effective.origins.at("max_idle").place(), kConf);
  EXPECT_EQ(effective.origins.at("slab_size").source.form, config::Source::Form::kCode);
  EXPECT_EQ(effective.origins.size(), 4U);
}

TEST_F(Sources, OnlyCodeMayPromiseReadOnly) {
  set(kConf, "read_only=true");
  EXPECT_TRUE(is_rejected("", "in STREAMPOOL_CONF: only a pool's own code"));
  set(kConf, "");
  set_file("read_only=true");
  EXPECT_TRUE(is_rejected("", "line 1: only a pool's own code"));
}

TEST_F(Sources, TheMemorysSizeIsAskedOnlyForAPercentageThatApplies) {
  const config::MemorySize never = []() -> std::size_t { throw std::logic_error("asked"); };
  EXPECT_EQ(config::resolve({Backend::cuda}, "limit=1G,host.limit=5%", never).config.pool.limit,
            kGibibyte);
}

TEST_F(AFile, MeansTheSameWithAnyLineEnds) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    std::string text = "\xEF\xBB\xBF";
    for (const char* line : {"# Don't edit, limit=1", "Version = 1", "", "[ Host ]  # pinned",
                             "\tlimit = 4 GiB # was 2G; limit=2G", ";limit=8G", "[cuda:1]",
                             "limit\u00A0=\u00A080\u00A0%\u00A0# pasted", "shared.limit=1G",
                             "[all]", "capacity=2, max_wait=0"}) {
      text += line + end;
    }
    set_file(text);
    EXPECT_EQ(value_of("limit", ""), "none");
    EXPECT_EQ(value_of("capacity", ""), "2");
    EXPECT_EQ(value_of("limit", "", {Backend::cuda, 0, host}), "4G");
    EXPECT_EQ(value_of("limit", "", {Backend::cuda, 1, device}), "64G");
    EXPECT_EQ(value_of("limit", "", {Backend::cuda, 1, shared}), "1G");
    EXPECT_EQ(value_of("limit", "", {Backend::cuda, 0, shared}), "none");
    const std::string path = set_file(text + "limit=1,5G");
    EXPECT_TRUE(is_rejected("", "\"limit=1,5G\" in " + path + ", line 12: "));
  }
}

TEST_F(AFile, OfALaterVersionIsRefusedAsSuch) {
  set_file("a knob of the future\nversion=2\n");
  EXPECT_TRUE(is_rejected("", "line 2: version 2 needs a newer streampool"));
}

TEST_F(AFile, ThatCannotBeReadIsNamed) {
  const auto is_named = [](const std::string& path, const std::string& cause) {
    set(kConfFile, path);
    return is_rejected("", path + "\", which STREAMPOOL_CONF_FILE names: " + cause);
  };
  EXPECT_TRUE(is_named(testing::TempDir() + "absent.conf", "No such file"));
  EXPECT_TRUE(is_named(testing::TempDir(), "Is a directory"));
  EXPECT_TRUE(is_named(set_file({"\xFF\xFEl\0i\0", 6}), "it has NUL bytes"));
  const std::string pipe = testing::TempDir() + "pipe.conf";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(is_named(pipe, "it is a pipe"));
}

TEST_F(AFile, MayHave64KiBAndNoMore) {
  const std::string full = std::string(config::kMaxFileSize - 8, '\n') + "limit=1G";
  set_file(full);
  EXPECT_EQ(value_of("limit", ""), "1G");
  set_file(full + "\n");
  EXPECT_TRUE(is_rejected("", "larger than 64 KiB"));
}

}  // namespace
}  // namespace streampool::test
