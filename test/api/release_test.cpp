// How memory goes back to the driver.
#include <utility>
#include <vector>

#include "test/api/fixture.hpp"
#include "test/support/driver_usage.hpp"
#include "test/support/eventually.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kPage = 2 * kMebibyte;
constexpr std::size_t kSize = 64 * kMebibyte;

/// With so little room every page is the smallest, so a trim can stop just at its target.
constexpr const char* kFinePages = "limit=1G";

class Release : public Api {
 protected:
  /// Frees large blocks that had small live ones between them, and trims.
  void expect_trim_around(std::size_t small_size) {
    constexpr std::size_t kCount = 24;
    const DriverUsage usage(device());
    const Pool pool = make_pool();
    std::vector<Buffer> large;
    std::vector<Buffer> small;
    std::vector<Contents> filled;
    for (std::size_t index = 0; index < kCount; ++index) {
      large.emplace_back(pool, scaled(128 * kMebibyte), a());
      filled.push_back(fill(a(), small.emplace_back(pool, small_size, a())));
    }
    large.clear();
    a().synchronize();
    pool.trim();
    // At worst, each live block keeps the one page that it lies in.
    EXPECT_LE(reserved(pool), kCount * kPage);
    EXPECT_TRUE(usage.is_about(reserved(pool)));
    for (const Contents& contents : filled) check(a(), contents);
  }
};

TEST_P(Release, ByDefaultThePoolKeepsEverything) {
  const Pool pool = make_pool();
  use_and_free(pool, kSize, a());
  const PoolStats before = pool.stats();
  finish();
  EXPECT_EQ(reserved(pool), kSize);
  EXPECT_TRUE(is_unchanged(pool, before));
}

TEST_P(Release, MemoryAboveTheThresholdGoesAtTheNextSynchronize) {
  const DriverUsage usage(device());
  const Pool pool = make_pool(std::string(kFinePages) + ",release_threshold=16M");
  use_and_free(pool, kSize, a());
  EXPECT_EQ(reserved(pool), kSize);
  a().synchronize();
  EXPECT_EQ(reserved(pool), 16 * kMebibyte);
  EXPECT_TRUE(usage.is_about(16 * kMebibyte));
}

TEST_P(Release, TheThresholdSparesLiveAndPendingMemory) {
  const Pool pool = make_pool("release_threshold=0");
  const Buffer live(pool, kSize, b());
  Stall stall(a());
  use_and_free(pool, kSize, a());
  b().synchronize();
  EXPECT_EQ(reserved(pool), 2 * kSize);
  stall.end();
  a().synchronize();
  EXPECT_EQ(reserved(pool), kSize);
}

TEST_P(Release, TrimToStopsAtItsTarget) {
  const Pool pool = make_pool(kFinePages);
  use_and_free(pool, kSize, a());
  a().synchronize();
  EXPECT_EQ(pool.trim_to(2 * kSize), 0U);
  EXPECT_EQ(pool.trim_to(kSize / 4), kSize / 4 * 3);
  EXPECT_EQ(reserved(pool), kSize / 4);
  EXPECT_EQ(pool.trim(), kSize / 4);
  EXPECT_EQ(pool.trim(), 0U);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, kSize);
}

TEST_P(Release, TrimSkipsPendingMemoryAndDoesNotBlock) {
  const Pool pool = make_pool();
  Stall stall(a());
  use_and_free(pool, kSize, a());
  EXPECT_EQ(pool.trim(), 0U);
  EXPECT_FALSE(stall.is_over());
  stall.end();
  a().synchronize();
  EXPECT_EQ(pool.trim(), kSize);
}

TEST_P(Release, TrimReturnsALargeBlockFromBelowALiveOne) {
  const std::size_t size = scaled(kGibibyte);
  const DriverUsage usage(device());
  const Pool pool = make_pool();
  Buffer large(pool, size, a());
  Buffer small(pool, kMebibyte, a());
  large.reset();
  a().synchronize();
  const std::ptrdiff_t before = usage.bytes();
  pool.trim();
  EXPECT_GE(before - usage.bytes(), static_cast<std::ptrdiff_t>(size - 4 * kMebibyte));

  small.reset();
  a().synchronize();
  pool.trim();
  EXPECT_EQ(reserved(pool), 0U);
}

TEST_P(Release, TrimWorksAroundScatteredTinyBlocks) { expect_trim_around(4 * kKibibyte); }

TEST_P(Release, TrimWorksAroundScatteredMediumBlocks) { expect_trim_around(256 * kKibibyte); }

TEST_P(Release, TheDriverGetsEverythingBack) {
  for (const auto& [knobs, is_mapped] : {std::pair("mapping=on", true), {"mapping=off", false}}) {
    const DriverUsage usage(device());
    const Pool pool(device(), knobs);
    std::vector<Buffer> blocks = fragment(pool, 16, scaled(kSize));
    for (std::size_t size = 100; size < scaled(8 * kSize); size *= 3) {
      const Buffer& block = blocks.emplace_back(pool, size, a());
      b().wait(a());
      block.record_use(b());
      check(b(), fill(b(), block));
    }
    EXPECT_EQ(pool.stats().stitches > 0, is_mapped);
    if (is_mapped) {
      EXPECT_TRUE(usage.is_about(reserved(pool)));
    }
    blocks.clear();
    finish();
    const std::size_t held = reserved(pool);
    EXPECT_EQ(pool.trim(), held);
    EXPECT_EQ(reserved(pool), 0U);
    EXPECT_TRUE(usage.is_about(0));
  }
}

TEST_P(Release, IdleMemoryGoesAfterItsTimeWithNoFurtherCall) {
  const Pool pool = make_pool("release_after=20ms");
  Buffer live(pool, 4 * kMebibyte, a());
  const Contents contents = fill(a(), live);
  use_and_free(pool, kSize, a());
  a().synchronize();
  EXPECT_TRUE(eventually([&] { return reserved(pool) <= live.size() + kPage; }));
  check(a(), contents);
  live.reset();
  a().synchronize();
  EXPECT_TRUE(eventually([&] { return reserved(pool) == 0; }));
}

TEST_P(Release, IdleMemoryStaysUntilItsTime) {
  const Pool pool = make_pool("release_after=3600s");
  use_and_free(pool, kSize, a());
  finish();
  EXPECT_EQ(reserved(pool), kSize);
}

INSTANTIATE_TEST_SUITE_P(, Release, all_backends(), Api::name);

}  // namespace
}  // namespace streampool::test
