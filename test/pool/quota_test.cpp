// A pool's limit, its budget and the driver's free memory, with no pool around them.
#include "pool/pages/quota.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <vector>

namespace streampool::engine {
namespace {

using Bound = Quota::Bound;

/// Only tells of its memory.
class Gauge final : public MemoryProvider {
 public:
  std::optional<Address> allocate(std::size_t /*size*/) override { return std::nullopt; }
  void deallocate(Extent /*memory*/) override {}
  MemoryInfo info() override {
    ++queries;
    return {free_bytes, 8 * kGiB};
  }

  std::size_t free_bytes = 8 * kGiB;
  int queries = 0;
};

class AQuota : public testing::Test {
 protected:
  Gauge device;
  PoolGroup siblings;
  const std::shared_ptr<Budget> budget = std::make_shared<Budget>(3 * kGiB);
};

TEST_F(AQuota, ChargesUpToItsLimitExactly) {
  Quota quota(device, kGiB, nullptr, siblings);
  EXPECT_FALSE(quota.prepare_to_grow(kGiB + 1));
  EXPECT_TRUE(quota.try_charge(kGiB));
  EXPECT_FALSE(quota.try_charge(1));
  quota.refund(kMiB);
  EXPECT_EQ(quota.headroom(), kMiB);
}

TEST_F(AQuota, SharesItsBudgetAndRefundsItAtItsEnd) {
  Quota first(device, kUnlimited, budget, siblings);
  {
    Quota second(device, kUnlimited, budget, siblings);
    EXPECT_TRUE(second.try_charge(2 * kGiB));
    EXPECT_FALSE(first.try_charge(2 * kGiB));
    EXPECT_EQ(first.reserved(), 0U);
    EXPECT_EQ(first.headroom_at_refusal(), kGiB);
    EXPECT_EQ(first.capacity(), 3 * kGiB);
  }
  EXPECT_TRUE(first.try_charge(3 * kGiB));
}

TEST_F(AQuota, CountsTowardItsPeakOnlyGrowthThatSucceeded) {
  Quota quota(device, kUnlimited, nullptr, siblings);
  quota.try_charge(kGiB);
  quota.note_growth();
  quota.try_charge(kGiB);
  quota.note_driver_refusal();
  quota.refund(kGiB);
  EXPECT_EQ(quota.peak(), kGiB);
}

TEST_F(AQuota, OwesWhatALowerLimitLeavesAboveIt) {
  Quota quota(device, kUnlimited, nullptr, siblings);
  quota.try_charge(2 * kGiB);
  quota.set_limit(kGiB);
  EXPECT_EQ(quota.headroom(), 0U);
  EXPECT_EQ(quota.with_excess(kMiB), kGiB + kMiB);
  EXPECT_EQ(quota.capacity(), 2 * kGiB);
}

TEST_F(AQuota, SeldomAsksTheDriver) {
  Quota quota(device, kUnlimited, nullptr, siblings);
  for (int page = 0; page < 512; ++page) {
    ASSERT_TRUE(quota.prepare_to_grow(kMinPage) && quota.try_charge(kMinPage));
  }
  EXPECT_EQ(device.queries, 2);
}

TEST_F(AQuota, GivesTheDriverOneTryAtMoreThanItCallsFree) {
  device.free_bytes = kGiB;
  Quota quota(device, kUnlimited, nullptr, siblings);
  EXPECT_TRUE(quota.prepare_to_grow(2 * kGiB));
  quota.note_driver_refusal();
  EXPECT_FALSE(quota.prepare_to_grow(2 * kGiB));
  device.free_bytes += kMiB;
  EXPECT_TRUE(quota.prepare_to_grow(2 * kGiB));
}

TEST_F(AQuota, TrimsTheSiblingsUnderTheBoundThatRefused) {
  std::vector<Bound> trimmed;
  const auto pool_under = [&](Bound bound) {
    return TrimPool([&trimmed, bound](std::size_t /*bytes*/) {
      trimmed.push_back(bound);
      return Trimmed{};
    });
  };
  const TrimPool self = pool_under(Bound::kLimit);
  const TrimPool on_device = pool_under(Bound::kDevice);
  const TrimPool in_budget = pool_under(Bound::kBudget);
  const PoolGroup::Membership own(siblings, self);
  const PoolGroup::Membership first(siblings, on_device);
  const PoolGroup::Membership second(budget->pools(), in_budget);
  Quota quota(device, 4 * kGiB, budget, siblings);
  for (const std::size_t size : {5 * kGiB, 4 * kGiB}) {
    EXPECT_FALSE(quota.try_charge(size));
    (void)quota.trim_siblings(size, self);
  }
  quota.note_driver_refusal();
  (void)quota.trim_siblings(kGiB, self);
  EXPECT_EQ(trimmed, (std::vector{Bound::kBudget, Bound::kDevice}));
}

}  // namespace
}  // namespace streampool::engine
