// Free pages serve a large request wherever they lie.
#include <random>
#include <utility>
#include <vector>

#include "test/api/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kHole = 8 * kMebibyte;

using Stitching = Api;

TEST_P(Stitching, FitsALargeBlockAroundSmallOnesThatSettledInItsPlace) {
  const std::size_t large = scaled(kGibibyte);
  const Pool pool = make_pool(knob("limit", large / 2 * 3));
  use_and_free(pool, large, a());
  std::vector<Buffer> small(32);
  for (Buffer& buffer : small) buffer = Buffer(pool, large / 64, a());
  std::vector<Contents> survivors;
  for (std::size_t index = 0; index < small.size(); ++index) {
    if (index == 0 || index == 15 || index == 31) {
      survivors.push_back(fill(a(), small[index]));
    } else {
      small[index].reset();
    }
  }
  use_and_free(pool, large, a());
  for (const Contents& contents : survivors) check(a(), contents);
  EXPECT_LE(pool.stats().peak_reserved_bytes, large + large / 16);
}

TEST_P(Stitching, ComesBeforeGrowthAndKeepsItsWindow) {
  const Pool pool = make_pool();
  const std::vector<Buffer> kept = fragment(pool, 8, kHole);
  void* const window = use_and_free(pool, 4 * kHole, a());
  const PoolStats stitched = pool.stats();
  EXPECT_EQ(stitched.stitches, 1U);
  EXPECT_EQ(stitched.peak_reserved_bytes, 8 * kHole);

  use_and_free(pool, kHole, a());
  EXPECT_EQ(use_and_free(pool, 4 * kHole, a()), window);
  EXPECT_TRUE(is_unchanged(pool, stitched));
}

TEST_P(Stitching, GrowsOnlyByWhatTheHolesLack) {
  const Pool pool = make_pool();
  const std::vector<Buffer> kept = fragment(pool, 8, kHole);
  use_and_free(pool, 5 * kHole, a());
  EXPECT_EQ(reserved(pool), 9 * kHole);
}

// --gtest_random_seed=N gives other work.
TEST_P(Stitching, KeepsContentsUnderRandomWork) {
  constexpr std::size_t kMaxLive = 96 * kMebibyte;
  constexpr std::size_t kLimit = kMaxLive + 48 * kMebibyte;
  struct Live {
    Buffer buffer;
    Contents contents;
    const Queue* queue;
  };
  std::mt19937_64 random(static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed)));
  const auto any_queue = [&] { return random() % 2 == 0 ? &a() : &b(); };
  const Pool pool = make_pool(knob("limit", kLimit));
  std::vector<Live> live;
  const auto check_and_free_one = [&] {
    std::swap(live[random() % live.size()], live.back());
    Live& last = live.back();
    const Queue& reader = *any_queue();
    reader.wait(*last.queue);
    check(reader, last.contents);
    random() % 2 == 0 ? last.buffer.record_use(reader) : last.buffer.set_queue(reader);
    live.pop_back();
  };

  for (int step = 0; step < 400; ++step) {
    const std::size_t size = 1 + random() % (random() % 3 == 0 ? kMebibyte : 24 * kMebibyte);
    while (live.size() >= 12 || allocated(pool) + size > kMaxLive) check_and_free_one();
    const Queue* const queue = any_queue();
    Buffer buffer(pool, size, *queue);
    const Contents contents = fill(*queue, buffer);
    live.push_back({std::move(buffer), contents, queue});
    if (random() % 50 == 0) pool.trim();
  }
  while (!live.empty()) check_and_free_one();
  EXPECT_GT(pool.stats().stitches, 0U);
  EXPECT_LE(pool.stats().peak_reserved_bytes, kLimit);
  EXPECT_EQ(allocated(pool), 0U);
}

INSTANTIATE_TEST_SUITE_P(, Stitching, all_backends(), Api::name);

}  // namespace
}  // namespace streampool::test
