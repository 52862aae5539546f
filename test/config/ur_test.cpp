// Unified Runtime's strings and variables.
#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <utility>

#include "backends/system_memory.hpp"
#include "src/config/ur_string.hpp"
#include "streampool/streampool.hpp"
#include "test/config/environment.hpp"
#include "test/config/resolved.hpp"

namespace streampool::test {
namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;
using UrVariables = CleanEnvironment;

constexpr config::Target kLevelZero{Backend::level_zero};

/// EnableBuffers, MaxPoolSize, and the limits of host, device, shared and read-only shared memory.
std::string values_of(const std::string& text) {
  using config::format_size;
  const config::UrString whole = config::parse_ur_string(text).with_defaults();
  std::string values = whole.enable_buffers ? "1 " : "0 ";
  values += whole.max_pool_size ? format_size(*whole.max_pool_size) : "none";
  for (const config::UrLimits& limits : whole.limits) {
    values += " " + format_size(*limits.max_poolable_size) + "," +
              std::to_string(*limits.capacity) + "," + format_size(*limits.slab_min_size);
  }
  return values;
}

TEST(UrStrings, GiveUnifiedRuntimesValues) {
  for (const auto& [text, values] :
       Cases{{"", "1 none 2M,4,64K 4M,4,64K 0,0,2M 4M,4,2M"},
             {"1;32M;host:1M,4,64K;device:1M,4,64K;shared:0,0,2M",
              "1 32M 1M,4,64K 1M,4,64K 0,0,2M 4M,4,2M"},
             {";;1M,8,128K", "1 none 1M,8,128K 1M,8,128K 1M,8,128K 1M,8,128K"},
             {"device:8m", "1 none 2M,4,64K 8M,4,64K 0,0,2M 4M,4,2M"},
             {";1g;device:,16", "1 1G 2M,4,64K 4M,16,64K 0,0,2M 4M,4,2M"},
             {"read_only_shared:1M,2", "1 none 2M,4,64K 4M,4,64K 0,0,2M 1M,2,2M"},
             {"device:1M;device:2M,8", "1 none 2M,4,64K 2M,8,64K 0,0,2M 4M,4,2M"},
             {"host:1M;0;16M", "0 16M 1M,4,64K 4M,4,64K 0,0,2M 4M,4,2M"},
             {"1;;8M;shared:,1k;", "1 none 8M,4,64K 8M,4,64K 8M,1024,2M 8M,4,2M"}}) {
    EXPECT_EQ(values_of(text), values) << text;
  }
}

TEST(UrStrings, ThatUnifiedRuntimeMisreadsGiveTheEvidentMeaning) {
  for (const auto& [text, values] :
       Cases{{"1;1M,4,64K", "1 none 1M,4,64K 1M,4,64K 1M,4,64K 1M,4,64K"},
             {"1;32MB", "1 32M 2M,4,64K 4M,4,64K 0,0,2M 4M,4,2M"},
             {"1;1.5G", "1 1536M 2M,4,64K 4M,4,64K 0,0,2M 4M,4,2M"},
             {"1;;Device:1M,8", "1 none 2M,4,64K 1M,8,64K 0,0,2M 4M,4,2M"},
             {"1; 32M", "1 32M 2M,4,64K 4M,4,64K 0,0,2M 4M,4,2M"},
             {"1;2147483648", "1 2G 2M,4,64K 4M,4,64K 0,0,2M 4M,4,2M"}}) {
    EXPECT_EQ(values_of(text), values) << text;
  }
}

TEST(UrStrings, WithNoEvidentMeaningAreRefused) {
  for (const auto& bad : Cases{{"32M", "the first number is EnableBuffers"},
                               {"device:-1", "expected a size"},
                               {"1;;gpu_shared:1M,8", "unknown kind \"gpu_shared\""},
                               {"device:1gk", "expected a size"},
                               {"device:K", "expected a size"},
                               {"device", "expected a size"},
                               {"1;50%", "expected a size"},
                               {"1;1,5G", "a comma here is ambiguous"},
                               {"device:1,5G", "a comma starts the Capacity"},
                               {"device:1,024", "a comma starts the Capacity"},
                               {"device:1M,4,64K,8", "expected at most"},
                               {"device:,,65T", "the SlabMinSize is too large"}}) {
    EXPECT_TRUE(is_invalid('"' + bad.first + "\": " + bad.second,
                           [&] { config::parse_ur_string(bad.first); }));
  }
}

TEST(UrStrings, BecomeKnobsForTheFieldsThatTheyGive) {
  for (const auto& [text, knobs] :
       Cases{{"1", ""},
             {";1g;device:,16", "max_idle=1G,device.capacity=16"},
             {";;1M,8,128K", "max_poolable_size=1M,capacity=8,slab_size=128K"},
             {"host:1M;0;16M", "pooling=false,max_idle=16M,host.max_poolable_size=1M"}}) {
    EXPECT_EQ(config::parse_ur_string(text).to_knobs(), knobs);
  }
}

TEST_F(UrVariables, TheNewerNameWins) {
  set(kOldUr, "1;1M;device:,2");
  EXPECT_EQ(resolved("", kLevelZero).origins.at("max_idle").place(), kOldUr);
  set(kUr, "1;2M");
  EXPECT_EQ(changes_in(resolved("", kLevelZero)), "max_idle=2M");
}

TEST_F(UrVariables, TheSwitchTurnsPoolingOffUnlessItIsZero) {
  set(kUr, "1;;device:1M");
  for (const auto& [value, size] : Cases{{"1", "0"}, {"TRUE", "0"}, {"0", "1M"}, {"", "1M"}}) {
    set(kUrOff, value);
    EXPECT_EQ(value_of("max_poolable_size", "", kLevelZero), size) << value;
    EXPECT_EQ(value_of("max_poolable_size", "pooling=true", kLevelZero), "1M") << value;
  }
  set(kUrOff, "maybe");
  EXPECT_TRUE(is_rejected("", "\"maybe\" in UR_L0_DISABLE_USM_ALLOCATOR", kLevelZero));
}

/// Whether a block's memory stays with the pool once its free is done.
bool keeps(const Pool& pool, std::size_t size) {
  const Queue queue(pool.device());
  pool.trim();
  pool.deallocate(pool.allocate(size, queue), queue);
  queue.synchronize();
  return pool.stats().reserved_bytes != 0;
}

TEST_F(UrVariables, AreIgnoredByOtherBackends) {
  set(kUr, "nonsense");
  set(kUrOff, "1");
  EXPECT_TRUE(keeps(Pool(Device(Backend::sim)), kMebibyte));
}

class LevelZeroPools : public CleanEnvironment {
 protected:
  void SetUp() override {
    if (const BackendInfo info = backend_info(Backend::level_zero); info.device_count == 0) {
      GTEST_SKIP() << "no level_zero device: " << info.detail;
    }
  }

  static Pool make_pool(MemoryKind kind, const std::string& knobs = {}) {
    return Pool(Device(Backend::level_zero), kind, knobs);
  }
};

TEST_F(LevelZeroPools, ChangeOnlyTheFieldsThatTheStringGives) {
  set(kUr, "1;;host:1M");
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::write_combined}) {
    EXPECT_TRUE(keeps(make_pool(kind), kMebibyte));
    EXPECT_FALSE(keeps(make_pool(kind), kMebibyte + 1));
  }
  // Unified Runtime's defaults would not pool it.
  EXPECT_TRUE(keeps(make_pool(MemoryKind::device), 8 * kMebibyte));
}

TEST_F(LevelZeroPools, KeepSharedMemoryOnlyOnRequest) {
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::read_only_shared}) {
    EXPECT_FALSE(keeps(make_pool(kind), kKibibyte));
    EXPECT_TRUE(keeps(make_pool(kind, "pooling=true"), kKibibyte));
  }
  set(kUr, "1;;shared:1M");
  EXPECT_TRUE(keeps(make_pool(MemoryKind::shared), kKibibyte));
}

TEST_F(LevelZeroPools, StopPoolingByAnyOfTheVariablesUnlessCodeSaysOtherwise) {
  for (const auto& [name, value] : Cases{{kUr, "0"}, {kOldUr, "0"}, {kUrOff, "1"}}) {
    set(name.c_str(), value);
    EXPECT_FALSE(keeps(make_pool(MemoryKind::device), kKibibyte)) << name;
    EXPECT_TRUE(keeps(make_pool(MemoryKind::device, "pooling=true"), kKibibyte)) << name;
    unsetenv(name.c_str());
  }
}

TEST_F(LevelZeroPools, AreRefusedForABadString) {
  set(kUr, "1;32M;device:K");
  EXPECT_TRUE(is_invalid(R"("device:K" of "1;32M;device:K" in UR_L0_USM_ALLOCATOR)",
                         [] { make_pool(MemoryKind::host); }));
}

TEST_F(LevelZeroPools, ByDefaultFollowTheEnvironmentToo) {
  const Device device(Backend::level_zero);
  set(kUr, "shared:1M");
  set_file("[level_zero:0]\nlimit=50%\n[host]\nlimit=25%\n");
  EXPECT_TRUE(keeps(device.default_pool(MemoryKind::shared), kKibibyte));
  EXPECT_EQ(device.default_pool().limit(), device.memory_info().total_bytes / 2);
  EXPECT_EQ(device.default_pool(MemoryKind::host).limit(), system_memory().total_bytes / 4);
}

}  // namespace
}  // namespace streampool::test
