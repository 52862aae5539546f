// How much a pool may take: its limit, its budget and its initial size.
#include <array>
#include <initializer_list>
#include <vector>

#include "streampool/adapter_support.hpp"
#include "test/api/fixture.hpp"

namespace streampool::test {
namespace {

/// Allocates until the pool refuses, and keeps the blocks.
std::vector<Buffer> exhaust(const Pool& pool, std::size_t size, const Queue& queue) {
  std::vector<Buffer> blocks;
  EXPECT_TRUE(runs_out("out of memory", [&] {
    while (blocks.size() * size < kGibibyte) blocks.emplace_back(pool, size, queue);
  }));
  return blocks;
}

class Limits : public Api {
 protected:
  /// Fills one pool with blocks of each size in turn.
  void expect_fully_usable(std::initializer_list<std::size_t> sizes) {
    const Pool pool = make_pool(knob("limit", kLimit));
    for (const std::size_t size : sizes) {
      const std::vector<Buffer> blocks = exhaust(pool, size, a());
      EXPECT_EQ(blocks.size(), kLimit / size)
          << "blocks of " << size << "; " << reserved(pool) << " bytes reserved, "
          << pool.stats().stitches << " stitches";
    }
    EXPECT_EQ(pool.stats().peak_reserved_bytes, kLimit);
  }

  static constexpr std::size_t kLimit = 48 * kMebibyte;
};

TEST_P(Limits, AreHardAndFullyUsable) {
  for (const std::size_t size :
       {4 * kKibibyte, 32 * kKibibyte, 256 * kKibibyte, kMebibyte, 3 * kMebibyte, kLimit}) {
    expect_fully_usable({size});
  }
}

TEST_P(Limits, AreFullyUsableByOneBlockAfterSmallOnes) {
  expect_fully_usable({4 * kKibibyte, kLimit, 256 * kKibibyte, kLimit / 2});
}

TEST_P(Limits, AreFullyUsableByManyBlocksAfterSmallOnes) {
  expect_fully_usable({4 * kKibibyte, 3 * kMebibyte});
  expect_fully_usable({32 * kKibibyte, kMebibyte});
  expect_fully_usable(
      {4 * kKibibyte, 3 * kMebibyte, 256 * kKibibyte, kLimit, 32 * kKibibyte, kMebibyte});
}

TEST_P(Limits, AreHardInSegmentsToo) {
  const Pool pool(device(), "mapping=off,limit=48M");
  EXPECT_EQ(exhaust(pool, 4 * kMebibyte, a()).size(), 12U);
  EXPECT_EQ(exhaust(pool, 48 * kMebibyte, a()).size(), 1U);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 48 * kMebibyte);
}

TEST_P(Limits, AreNamedByTheError) {
  const Pool pool = make_pool("limit=8M");
  EXPECT_TRUE(runs_out("a limit of 8.0 MiB", [&] { Buffer(pool, 8 * kMebibyte + 1, a()); }));
  EXPECT_TRUE(is_unchanged(pool, {}));
}

TEST_P(Limits, DoNotCountIdleMemoryAgainstARequest) {
  const std::size_t limit = scaled(kGibibyte);
  for (const char* const mapping : {",mapping=on", ",mapping=off"}) {
    const Pool pool(device(), knob("limit", limit) + mapping);
    use_and_free(pool, limit / 2, a());
    if (is_on_stand_in()) a().synchronize();  // On a busy machine it could outlast max_wait.
    use_and_free(pool, limit / 4 * 3, a());
    EXPECT_LE(pool.stats().peak_reserved_bytes, limit);
  }
}

TEST_P(Limits, CanBeRaised) {
  const Pool pool = make_pool("limit=16M");
  const std::vector<Buffer> first = exhaust(pool, 4 * kMebibyte, a());
  pool.set_limit(40 * kMebibyte);
  EXPECT_EQ(pool.limit(), 40 * kMebibyte);
  EXPECT_EQ(exhaust(pool, 4 * kMebibyte, a()).size(), 6U);
  pool.set_limit(no_limit);
  EXPECT_NE(use_and_free(pool, 64 * kMebibyte, a()), nullptr);
}

TEST_P(Limits, WhenLoweredReleaseIdleMemoryAtOnce) {
  const Pool pool = make_pool("limit=1G");
  use_and_free(pool, 64 * kMebibyte, a());
  a().synchronize();
  pool.set_limit(16 * kMebibyte);
  EXPECT_EQ(reserved(pool), 16 * kMebibyte);
  EXPECT_EQ(exhaust(pool, 4 * kMebibyte, a()).size(), 4U);
}

TEST_P(Limits, WhenLoweredBelowLiveBytesTakeEffectAsBlocksAreFreed) {
  const Pool pool = make_pool("limit=1G");
  Buffer live(pool, 64 * kMebibyte, a());
  const Contents contents = fill(a(), live);
  pool.set_limit(16 * kMebibyte);
  EXPECT_EQ(reserved(pool), 64 * kMebibyte);
  EXPECT_EQ(pool.try_allocate(kKibibyte, a()), nullptr);
  check(a(), contents);
  live.reset();
  a().synchronize();
  EXPECT_EQ(reserved(pool), 16 * kMebibyte);
}

using Budgets = Api;

TEST_P(Budgets, CapTheSumOfTheirPools) {
  const Budget budget(64 * kMebibyte);
  const Pool first(device(), budget, "mapping=on");
  const Pool second(device(), budget, "mapping=on");
  const Buffer held(first, 40 * kMebibyte, a());
  EXPECT_EQ(budget.reserved_bytes(), 40 * kMebibyte);
  const std::vector<Buffer> rest = exhaust(second, 4 * kMebibyte, b());
  EXPECT_EQ(rest.size(), 6U);
  EXPECT_EQ(budget.reserved_bytes(), budget.limit());
  EXPECT_TRUE(runs_out("budget", [&] { Buffer(first, kKibibyte, a()); }));
}

TEST_P(Budgets, LeaveEachPoolItsOwnLimit) {
  const Pool pool(device(), Budget(64 * kMebibyte), "mapping=on,limit=16M");
  EXPECT_EQ(exhaust(pool, 4 * kMebibyte, a()).size(), 4U);
}

TEST_P(Budgets, CanBeLoweredAndRaised) {
  const Budget budget(64 * kMebibyte);
  const Pool first(device(), budget, "mapping=on");
  const Pool second(device(), budget, "mapping=on");
  use_and_free(first, 32 * kMebibyte, a());
  use_and_free(second, 32 * kMebibyte, a());
  a().synchronize();
  budget.set_limit(16 * kMebibyte);
  EXPECT_EQ(budget.reserved_bytes(), 16 * kMebibyte);
  EXPECT_EQ(reserved(first) + reserved(second), 16 * kMebibyte);
  budget.set_limit(96 * kMebibyte);
  EXPECT_EQ(exhaust(first, 8 * kMebibyte, a()).size(), 12U);
}

TEST(ABudget, SpansDevices) {
  const Budget budget(kGibibyte);
  const Queue near(Device(Backend::sim, 0));
  const Queue far(Device(Backend::sim, 1));
  const Pool near_pool(near.device(), budget);
  const Pool far_pool(far.device(), budget);
  Buffer held(near_pool, 768 * kMebibyte, near);
  EXPECT_EQ(exhaust(far_pool, 64 * kMebibyte, far).size(), 4U);

  held.reset();
  const Buffer whole(far_pool, kGibibyte, far);
  EXPECT_EQ(reserved(near_pool), 0U);
  EXPECT_EQ(budget.reserved_bytes(), kGibibyte);
}

class PrivatePools : public Api {
 protected:
  void SetUp() override {
    Api::SetUp();
    if (IsSkipped()) return;
    device().synchronize();
    device().default_pool().trim();
    ASSERT_EQ(total(), 0U);
    device().default_pool().set_limit(64 * kMebibyte);
  }
  void TearDown() override {
    if (!IsSkipped()) device().default_pool().set_limit(no_limit);
    Api::TearDown();
  }

  static Pool open() { return detail::open_private_pool(device()); }
  static std::size_t total() { return detail::reserved_with_private_pools(device()); }
};

TEST_P(PrivatePools, ShareTheDefaultPoolsLimit) {
  const Pool first = open();
  const Buffer held(device().default_pool(), 40 * kMebibyte, a());
  const std::vector<Buffer> rest = exhaust(first, 4 * kMebibyte, b());
  EXPECT_EQ(rest.size(), 6U);
  EXPECT_EQ(total(), 64 * kMebibyte);
  EXPECT_TRUE(runs_out("a limit of 64.0 MiB, shared with pools that have 24.0 MiB reserved",
                       [&] { Buffer(device().default_pool(), kMebibyte, a()); }));
  EXPECT_TRUE(runs_out("raise limit to 66M", [&] { Buffer(first, kMebibyte, a()); }));
}

TEST_P(PrivatePools, TradeIdleMemoryWithItAndWithOneAnother) {
  const Queue framework = Queue::wrap_for_framework(device(), a().native(), "test");
  const std::array pools{device().default_pool(), open(), open()};
  for (const int index : {0, 1, 2, 0, 2}) {
    const Buffer whole(pools[index], 64 * kMebibyte, framework);
    EXPECT_EQ(total(), 64 * kMebibyte);
  }
}

TEST_P(PrivatePools, FollowItsLimitUpAndDown) {
  const Pool pool = open();
  device().default_pool().set_limit(96 * kMebibyte);
  EXPECT_EQ(exhaust(pool, 8 * kMebibyte, a()).size(), 12U);
  a().synchronize();
  device().default_pool().set_limit(16 * kMebibyte);
  EXPECT_EQ(reserved(pool), 16 * kMebibyte);
}

using InitialSize = Api;

TEST_P(InitialSize, ServesWorkThatFitsWithNoDriverCall) {
  for (const char* const knobs : {"initial_size=64M,mapping=on", "initial_size=64M,mapping=off"}) {
    const Pool pool(device(), knobs);
    const PoolStats at_start = pool.stats();
    EXPECT_EQ(at_start.reserved_bytes, 64 * kMebibyte);
    std::vector<Buffer> blocks;
    for (const Queue& queue : {a(), b()}) {
      for (const std::size_t size : {kKibibyte, 100 * kKibibyte, kMebibyte, 24 * kMebibyte}) {
        check(queue, fill(queue, blocks.emplace_back(pool, size, queue)));
      }
    }
    blocks.clear();
    EXPECT_TRUE(is_unchanged(pool, at_start)) << knobs;
  }
}

TEST_P(InitialSize, IsNoCap) {
  const Pool pool = make_pool("initial_size=8M");
  use_and_free(pool, 32 * kMebibyte, a());
  EXPECT_EQ(reserved(pool), 32 * kMebibyte);
}

TEST_P(InitialSize, MustFitTheLimitAndTheBudget) {
  EXPECT_TRUE(is_invalid("initial_size", [] { make_pool("initial_size=32M,limit=16M"); }));
  const Budget budget(16 * kMebibyte);
  EXPECT_TRUE(runs_out("initial_size", [&] { Pool(device(), budget, "initial_size=32M"); }));
  EXPECT_EQ(budget.reserved_bytes(), 0U);
}

INSTANTIATE_TEST_SUITE_P(, Limits, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, Budgets, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, PrivatePools, testing::Values(Backend::sim, Backend::cuda), Api::name);
INSTANTIATE_TEST_SUITE_P(, InitialSize, all_backends(), Api::name);

}  // namespace
}  // namespace streampool::test
