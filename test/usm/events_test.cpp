// Events, what pools learn from them, and out-of-order queues.
#include <atomic>
#include <set>

#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kSize = 4 * kMebibyte;

class Events : public EveryBackend {
 protected:
  /// Writes and checks a block on `queue`, frees it, and tells where it was.
  void* use_and_free(const Pool& pool, const Queue& queue, std::size_t size = kSize) {
    const Buffer buffer(pool, size, queue);
    queue.memset(buffer.data(), ++value_, size);
    expect_later(queue, buffer.data(), size, value_);
    return buffer.data();
  }

 private:
  std::uint8_t value_ = 0;
};

TEST_P(Events, FinishWithTheWorkBeforeThem) {
  Stall stall(a());
  const Event event = a().record();
  const Stall later(a());
  b().wait(event);
  const Event after_wait = b().record();
  EXPECT_EQ(event.device(), device());
  EXPECT_FALSE(event.is_finished());
  EXPECT_FALSE(after_wait.is_finished());
  stall.end();
  after_wait.synchronize();
  EXPECT_TRUE(event.is_finished());
  EXPECT_TRUE(stall.is_over());
  EXPECT_FALSE(later.is_over());
}

TEST_P(Events, ThatAQueueWaitsForLetItReuseWhatWasFreedBefore) {
  for (const std::size_t size : {kSize, std::size_t{32 * kKibibyte}}) {
    const Pool pool(device(), "limit=4M,max_pending=none,max_wait=0");
    const Stall stall(a());
    const Queue between(device());
    const Buffer rest(pool, kSize - size, a());
    void* const block = use_and_free(pool, a(), size);
    between.wait(a());
    EXPECT_EQ(pool.try_allocate(size, b()), nullptr);
    b().wait(between);
    EXPECT_EQ(use_and_free(pool, b(), size), block);
    EXPECT_EQ(pool.try_allocate(size, between), nullptr);
    EXPECT_EQ(pool.stats().waits, 0U);
  }
}

TEST_P(Events, TeachNothingOfLaterFrees) {
  const Pool pool(device());
  const Stall stall(a());
  b().wait(a());
  void* const block = use_and_free(pool, a());
  EXPECT_FALSE(overlap(use_and_free(pool, b()), block, kSize));
}

TEST_P(Events, PassOnTheWorkThatAReusedBlockAwaits) {
  const Pool pool(device());
  const Queue third(device());
  const Stall stall(a());
  void* const block = use_and_free(pool, a());
  b().wait(a());
  EXPECT_EQ(pool.allocate(kSize, b()), block);
  pool.deallocate(block, third);
  EXPECT_FALSE(overlap(use_and_free(pool, third), block, kSize));
}

TEST_P(Events, KeepAPipelineSmallWhileTheHostRunsAhead) {
  const Pool pool(device(), "max_pending=none");
  const Stall stall(a());
  for (std::uint8_t round = 0; round < 20; ++round) {
    Buffer buffer(pool, kSize, a());
    a().memset(buffer.data(), round, kSize);
    b().wait(a());
    expect_later(b(), at(buffer.data(), kSize - 256), 256, round);
    buffer.record_use(b());
    buffer.reset();
    a().wait(b());
  }
  EXPECT_EQ(pool.stats().peak_reserved_bytes, kSize);
}

TEST_P(Events, OfTheProgramsOwnAreWaitedFor) {
  Stall stall(a());
  const Event original = a().record();
  EXPECT_TRUE(is_invalid("null", [&] { Event::wrap(device(), nullptr); }));
  if (original.native() == nullptr) {
    EXPECT_TRUE(is_refused(ErrorCode::unsupported, "no native events",
                           [&] { Event::wrap(device(), &stall); }));
    return;
  }
  const Event wrapped = Event::wrap(device(), original.native());
  EXPECT_EQ(wrapped.native(), original.native());
  b().wait(wrapped);
  EXPECT_FALSE(b().record().is_finished());
  stall.end();
  b().synchronize();
  EXPECT_TRUE(wrapped.is_finished());
}

class OutOfOrder : public EveryBackend {
 protected:
  Event write(const OutOfOrderQueue& queue, const std::vector<Event>& after, void* block,
              std::uint8_t value) {
    return queue.enqueue(after, [&](const Queue& lane) {
      lane.memset(block, value, kSize);
      expect_later(lane, block, kSize, value);
    });
  }
};

TEST_P(OutOfOrder, CommandsWaitOnlyForTheirEvents) {
  const OutOfOrderQueue queue(device());
  const Pool pool(device());
  Stall stall(a());
  const auto [held, is_held_ready] = queue.allocate(pool, kSize, {a().record()});
  const auto [free, is_free_ready] = queue.allocate(pool, kSize);
  const Event held_done = write(queue, {is_held_ready}, held, 1);
  const Event free_done = write(queue, {is_free_ready}, free, 2);
  free_done.synchronize();
  EXPECT_FALSE(held_done.is_finished());
  EXPECT_FALSE(stall.is_over());
  queue.deallocate(held, {held_done});
  queue.deallocate(free, {free_done});
  stall.end();
  queue.synchronize();
  EXPECT_TRUE(held_done.is_finished());
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
}

TEST_P(OutOfOrder, MemoryIsReusedAfterItsFreeAndNotBefore) {
  const OutOfOrderQueue queue(device());
  const Pool pool(device(), "limit=4M,max_pending=none,max_wait=0");
  Stall stall(a());
  const auto [block, ready] = queue.allocate(pool, kSize);
  const Event written = write(queue, {ready}, block, 1);
  // The second reader is on a queue of its own, and late.
  a().wait(written);
  expect_later(a(), block, kSize, 1);
  const Event freed = queue.deallocate(block, {written, a().record()});
  EXPECT_THROW(std::ignore = queue.allocate(pool, kSize, {written}), OutOfMemory);

  const Event later = queue.enqueue({freed}, [](const Queue& lane) { lane.submit([] {}); });
  const auto [again, is_again_ready] = queue.allocate(pool, kSize, {freed});
  EXPECT_EQ(again, block);
  const Event freed_again = queue.deallocate(again, {write(queue, {is_again_ready}, again, 2)});
  EXPECT_FALSE(stall.is_over());
  stall.end();
  freed_again.synchronize();
  const auto [unordered, is_unordered_ready] = queue.allocate(pool, kSize);
  EXPECT_EQ(unordered, block);
  queue.deallocate(unordered, {is_unordered_ready});
}

TEST_P(OutOfOrder, MoreChainsThanLanesStillFinish) {
  const OutOfOrderQueue queue(device());
  Stall stall(a());
  const Event start = a().record();
  std::set<void*> lanes;
  std::atomic<int> done = 0;
  for (int chain = 0; chain < 100; ++chain) {
    queue.enqueue({start}, [&](const Queue& lane) {
      lanes.insert(lane.native());
      lane.submit([&] { done += stall.is_over() ? 1 : 0; });
    });
  }
  stall.end();
  queue.synchronize();
  EXPECT_EQ(done, 100);
  EXPECT_EQ(lanes.size(), 32U);
}

TEST_P(OutOfOrder, RefusesOtherDevicesPoolsAndEvents) {
  const OutOfOrderQueue queue(device());
  const Device foreign(GetParam() == Backend::sim ? Backend::host : Backend::sim);
  const Pool pool(device());
  EXPECT_TRUE(
      is_invalid("another device", [&] { std::ignore = queue.allocate(Pool(foreign), 1); }));
  const auto [block, ready] = queue.allocate(pool, 1);
  EXPECT_TRUE(is_invalid("another device", [&, block = block] {
    queue.deallocate(block, {Queue(foreign).record()});
  }));
  EXPECT_EQ(pool.stats().allocated_bytes, 256U);
  queue.deallocate(block, {ready});
}

INSTANTIATE_TEST_SUITE_P(, Events, every_backend(), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, OutOfOrder, every_backend(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
