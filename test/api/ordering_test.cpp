// A block is never reused under work that may still touch it.
#include <chrono>
#include <optional>
#include <vector>

#include "test/api/fixture.hpp"

namespace streampool::test {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kSize = 16 * kMebibyte;

class Ordering : public Api {
 protected:
  /// Fills a new block on `queue`, ahead of the stalled work on `pending` unless the pool has put
  /// the queue behind that.
  void overtake(Stall& stall, const Contents& pending, const Pool& pool, const Queue& queue) {
    const std::uint64_t waits_before = pool.stats().waits;
    const Buffer intruder(pool, pending.size, queue);
    const Contents contents = fill(queue, intruder);
    if (pool.stats().waits == waits_before) {
      EXPECT_FALSE(overlap(intruder.data(), pending.data, pending.size));
      queue.synchronize();
    }
    EXPECT_FALSE(stall.is_over());
    stall.end();
    finish();
    check(queue, contents);
  }

  /// Both with room to grow and without, for a small and a large block.
  template <typename Race>
  void run_races(Race race) {
    for (const char* const knobs : {"", "limit=16M"}) {
      for (const std::size_t size : {kKibibyte, kSize}) {
        SCOPED_TRACE(std::to_string(size) + " bytes with " + knobs);
        race(make_pool(knobs), size);
      }
    }
  }
};

TEST_P(Ordering, ADeclaredSecondUserKeepsItsData) {
  run_races([&](const Pool& pool, std::size_t size) {
    Buffer buffer(pool, size, a());
    const Contents contents = fill(a(), buffer);
    b().wait(a());
    Stall stall(b());
    check(b(), contents);
    buffer.record_use(b());
    buffer.reset();
    overtake(stall, contents, pool, a());
  });
}

TEST_P(Ordering, ReuseOnTheSameQueueRemembersEarlierWork) {
  run_races([&](const Pool& pool, std::size_t size) {
    Buffer buffer(pool, size, a());
    const Contents contents = fill(a(), buffer);
    a().synchronize();
    Stall stall(a());
    check(a(), contents);
    buffer.reset();
    void* const again = pool.allocate(size, a());
    EXPECT_EQ(again, contents.data);
    pool.deallocate(again, b());
    overtake(stall, contents, pool, b());
  });
}

TEST_P(Ordering, ANewQueueWithADeadOnesHandleDoesNotInheritItsBlocks) {
  const Pool pool = make_pool();
  std::optional<Queue> dead(device());
  void* const handle = dead->native();
  Stall stall(*dead);
  const Contents pending{use_and_free(pool, kSize, *dead), kSize};
  a().wait(*dead);
  dead.reset();

  std::vector<Queue> queues{Queue(device())};
  while (queues.back().native() != handle && queues.size() < 8) queues.emplace_back(device());
  if (GetParam() == Backend::sim || is_on_stand_in()) {
    ASSERT_EQ(queues.back().native(), handle);
  }
  overtake(stall, pending, pool, queues.back());
}

TEST_P(Ordering, AHostFarAheadDoesNotInflateThePeak) {
  constexpr std::size_t kBlock = 256 * kMebibyte;
  // The bound is in bytes, so the host keeps the size, in slabs of which it touches little.
  const std::size_t touched = GetParam() == Backend::host || is_on_stand_in() ? kMebibyte : kBlock;
  const Pool pool(device());
  for (int round = 0; round < 200; ++round) {
    Buffer buffer(pool, kBlock, a());
    const Contents contents = fill(a(), buffer.data(), touched);
    b().wait(a());
    delay(b(), milliseconds(5));
    check(b(), contents);
    buffer.record_use(b());
    buffer.reset();
    a().wait(b());
  }
  EXPECT_LE(pool.stats().peak_reserved_bytes, kGibibyte);
}

/// `a` goes on only after `b`'s next work, which the pool must not put behind it. Sim's queues
/// cannot be held while the pool polls.
class ACycle : public Api {
 protected:
  /// Whether `b` got a block.
  bool allocate_during_stall(const Pool& pool) {
    const Stall stall(a());
    void* const block = pool.try_allocate(kSize, b());
    block != nullptr ? check(b(), fill(b(), block, kSize)) : delay(b(), {});
    b().synchronize();
    EXPECT_FALSE(stall.is_over());
    pool.deallocate(block, b());
    return block != nullptr;
  }
};

TEST_P(ACycle, IsNotClosedByAWaitForTheFree) {
  const Pool pool = make_pool(knob("limit", kSize));
  delay(a(), milliseconds(20));
  use_and_free(pool, kSize, a());
  EXPECT_TRUE(allocate_during_stall(pool));
}

TEST_P(ACycle, IsNotClosedByALateEvent) {
  const Pool pool = make_pool("max_wait=50ms");
  delay(a(), milliseconds(20));
  use_and_free(pool, kSize, a());
  pool.set_limit(kSize);  // Only now: near a limit, every free records an event.
  const bool got_block = allocate_during_stall(pool);
  EXPECT_EQ(pool.stats().peak_reserved_bytes, kSize) << (got_block ? "served" : "refused");
}

INSTANTIATE_TEST_SUITE_P(, Ordering, all_backends(), Api::name);
INSTANTIATE_TEST_SUITE_P(, ACycle, backends_with_bytes(), Api::name);

}  // namespace
}  // namespace streampool::test
