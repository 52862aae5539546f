// Statistics and snapshots.
#include <algorithm>
#include <atomic>
#include <random>
#include <thread>

#include "test/statistics/fixture.hpp"

namespace streampool::test {
namespace {

using Statistics = OnSim;

template <typename Row>
Counts sum(const std::vector<Row>& rows) {
  Counts total;
  for (const Counts& row : rows) {
    for (const auto field :
         {&Counts::requested_bytes, &Counts::allocated_bytes, &Counts::pending_bytes,
          &Counts::cached_bytes, &Counts::reserved_bytes, &Counts::allocations, &Counts::hits,
          &Counts::waits, &Counts::stitches, &Counts::driver_calls}) {
      total.*field += row.*field;
    }
  }
  return total;
}

QueueStats stats_of(const Snapshot& snapshot, const Queue& queue) {
  return *std::ranges::find(snapshot.queues, std::optional(queue.native()), &QueueStats::native);
}

TEST(Rows, WithEqualCountsDifferByWhatTheyCount) {
  EXPECT_NE((BucketStats{{}, 256}), (BucketStats{{}, 512}));
  EXPECT_NE((QueueStats{{}, 1}), (QueueStats{{}, 2}));
  EXPECT_EQ((QueueStats{{}, 1}), (QueueStats{{}, 1}));
}

TEST_F(Statistics, FollowABlockFromLiveThroughPendingToCached) {
  const Pool pool(device);
  Buffer buffer(pool, (3 * kMebibyte) - 100, a);
  const auto bytes = [&] {
    const PoolStats stats = pool.stats();
    return std::vector{stats.requested_bytes, stats.allocated_bytes, stats.pending_bytes,
                       stats.cached_bytes, stats.reserved_bytes};
  };
  EXPECT_THAT(bytes(),
              testing::ElementsAre(buffer.size(), 3 * kMebibyte, 0, kMebibyte, 4 * kMebibyte));
  a.memset(buffer.data(), 0, buffer.size());
  buffer.reset();
  EXPECT_THAT(bytes(), testing::ElementsAre(0, 0, 3 * kMebibyte, kMebibyte, 4 * kMebibyte));
  // The block goes back to the heap, and what is left of it stays pending.
  const Buffer part(pool, 2 * kMebibyte, a);
  EXPECT_THAT(bytes(),
              testing::ElementsAre(part.size(), part.size(), kMebibyte, kMebibyte, 4 * kMebibyte));
  a.synchronize();
  EXPECT_THAT(bytes(),
              testing::ElementsAre(part.size(), part.size(), 0, 2 * kMebibyte, 4 * kMebibyte));
}

TEST_F(Statistics, TellBucketsAndQueuesApart) {
  const Pool pool(device, "limit=14M");
  std::array<Buffer, 3> blocks;
  for (Buffer& block : blocks) block = Buffer(pool, 4 * kMebibyte, a);
  for (int round = 0; round < 10; ++round) cycle(pool, 1000);
  const Buffer on_b(pool, 1000, b);
  a.submit([] {});
  blocks[0].reset();
  blocks[2].reset();
  const Buffer stitched(pool, 8 * kMebibyte, b);

  const Snapshot snapshot = pool.snapshot(SnapshotDetail::counts);
  EXPECT_TRUE(snapshot.blocks.empty());
  EXPECT_EQ(snapshot.stats, pool.stats());
  EXPECT_EQ(sum(snapshot.buckets), static_cast<const Counts&>(snapshot.stats));
  const auto bucket = [&](std::size_t size) {
    return *std::ranges::find(snapshot.buckets, size, &BucketStats::size);
  };
  EXPECT_EQ(bucket(1024).allocations, 11U);
  EXPECT_EQ(bucket(1024).hits, 9U);
  EXPECT_EQ(bucket(1024).requested_bytes, 1000U);
  EXPECT_EQ(bucket(4 * kMebibyte).allocated_bytes, 4 * kMebibyte);
  EXPECT_EQ(bucket(8 * kMebibyte).stitches, 1U);

  const QueueStats of_a = stats_of(snapshot, a);
  const QueueStats of_b = stats_of(snapshot, b);
  EXPECT_EQ(
      std::tuple(of_a.allocations, of_a.allocated_bytes, of_a.peak_allocated_bytes, of_a.waits),
      std::tuple(13, 4 * kMebibyte, (12 * kMebibyte) + 1024, 0));
  EXPECT_EQ(std::tuple(of_b.allocations, of_b.allocated_bytes, of_b.stitches, of_b.waits),
            std::tuple(2, (8 * kMebibyte) + 1024, 1, 1));
  EXPECT_EQ(of_a.driver_calls + of_b.driver_calls, snapshot.stats.driver_calls);
}

TEST_F(Statistics, HaveAPeakThatIsExactWithOneQueueAndCloseWithMore) {
  constexpr std::size_t kLargest = 128 * kKibibyte;
  // Seven large blocks and the small ones that these sizes can leave in a cache.
  constexpr std::size_t kCacheBytes = (7 * kLargest) + (3 * 257 * kKibibyte);
  for (const std::size_t queue_count : {1, 2}) {
    const Pool pool(device);
    std::minstd_rand random(1);
    std::vector<Buffer> live;
    std::size_t bytes = 0;
    std::size_t peak = 0;
    for (int step = 0; step < 20000; ++step) {
      if (random() % 2000 >= live.size()) {
        live.emplace_back(pool, kLargest >> (random() % 5), random() % queue_count == 0 ? a : b);
        peak = std::max(peak, bytes += live.back().size());
      } else {
        std::swap(live[random() % live.size()], live.back());
        bytes -= live.back().size();
        live.pop_back();
      }
    }
    EXPECT_EQ(pool.stats().allocated_bytes, bytes);
    EXPECT_NEAR(pool.stats().peak_allocated_bytes, peak, queue_count == 1 ? 0 : kCacheBytes);
  }
}

TEST_F(Statistics, ListEveryBlockWithItsTag) {
  const Pool pool(device);
  const Buffer weights(pool, kMebibyte, a);
  Buffer scratch(pool, 1000, b);
  pool.set_tag(weights.data(), "weights");
  pool.set_tag(scratch.data(), "scratch");
  void* const address = scratch.data();
  scratch.reset();
  const Buffer next(pool, 1000, b);
  ASSERT_EQ(next.data(), address);

  const Snapshot snapshot = pool.snapshot();
  EXPECT_TRUE(std::ranges::is_sorted(snapshot.blocks, {}, &BlockInfo::address));
  std::size_t total = 0;
  std::vector<std::tuple<void*, std::size_t, std::size_t, std::string>> live;
  for (const BlockInfo& block : snapshot.blocks) {
    total += block.size;
    if (block.state != BlockState::live) continue;
    live.emplace_back(block.address, block.requested_size, block.queue.value(), block.tag);
  }
  EXPECT_EQ(total, snapshot.stats.reserved_bytes);
  EXPECT_THAT(live, testing::UnorderedElementsAre(
                        std::tuple(weights.data(), kMebibyte, stats_of(snapshot, a).id, "weights"),
                        std::tuple(address, 1000, stats_of(snapshot, b).id, "")));
}

TEST_F(Statistics, RefuseBadTagsAndKeepTheLast) {
  const Pool pool(device);
  const Buffer buffer(pool, 1, a);
  pool.set_tag(buffer.data(), std::string(256, 'x'));
  EXPECT_TRUE(is_invalid("257 bytes", [&] { pool.set_tag(buffer.data(), std::string(257, 'y')); }));
  EXPECT_TRUE(is_invalid("control character", [&] { pool.set_tag(buffer.data(), "a\nb"); }));
  EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "interior",
                         [&] { pool.set_tag(buffer.data<char>() + 1, "a"); }));
  EXPECT_EQ(pool.snapshot().blocks.front().tag, std::string(256, 'x'));
}

TEST_F(Statistics, CoverEveryPoolOfTheProcess) {
  const Pool first(device);
  const Pool second(Device(Backend::host), MemoryKind::shared);
  EXPECT_THAT(all_pools(), testing::IsSupersetOf({first, second, device.default_pool()}));
  EXPECT_LT(first.snapshot().pool, second.snapshot().pool);
}

TEST(Snapshots, MayBeTakenWhileOtherThreadsAllocate) {
  const Device device(Backend::host);
  const Pool pool(device, "max_poolable_size=512K");
  std::atomic<int> running = 2;
  const auto churn = [&] {
    const Queue queue(device);
    std::array<Buffer, 16> blocks;
    for (std::size_t step = 0; step < 20000; ++step) {
      Buffer& block = blocks.at(step * 7 % blocks.size());
      block = Buffer(pool, std::size_t{256} << (step % 13), queue);
      if (step % 5 == 0) pool.set_tag(block.data(), "tagged");
    }
    --running;
  };
  const std::jthread one(churn);
  const std::jthread another(churn);
  while (running != 0) {
    const Snapshot snapshot = pool.snapshot();
    ASSERT_EQ(sum(snapshot.buckets).requested_bytes, snapshot.stats.requested_bytes);
    std::this_thread::yield();
  }
  EXPECT_EQ(pool.stats().allocations, 40000U);
}

}  // namespace
}  // namespace streampool::test
