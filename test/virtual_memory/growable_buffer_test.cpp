#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>

#include "test/support/gate.hpp"
#include "test/virtual_memory/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kMaxSize = std::size_t{1} << 36;

using Growable = OnDevice;

TEST_P(Growable, GrowsInPlaceAndTakesOnlyWhatItNeeds) {
  GrowableBuffer buffer(kMaxSize, Queue(device()));
  void* const start = buffer.data();
  EXPECT_NE(start, nullptr);
  EXPECT_EQ(buffer.max_size(), kMaxSize);
  EXPECT_EQ(buffer.capacity(), 0U);
  for (std::size_t size = 1; size < 256 * kMebibyte; size *= 5) {
    buffer.resize(size);
    EXPECT_EQ(buffer.data(), start);
    EXPECT_EQ(buffer.size(), size);
    EXPECT_GE(buffer.capacity(), size);
    EXPECT_LT(buffer.capacity(), size + 2 * kMebibyte);
    EXPECT_TRUE(driver_holds(buffer.capacity()));
  }
  buffer.reset();
  EXPECT_TRUE(driver_holds(0));
}

TEST_P(Growable, GivesMemoryBackOnlyWhenAsked) {
  constexpr std::size_t kLarge = 200 * kMebibyte;
  GrowableBuffer buffer(kMaxSize, Queue(device()));
  buffer.resize(kLarge);
  buffer.resize(32 * kMebibyte + 1);
  EXPECT_EQ(buffer.capacity(), kLarge);

  buffer.shrink_to_fit();
  EXPECT_GE(buffer.capacity(), buffer.size());
  EXPECT_LT(buffer.capacity(), buffer.size() + 32 * kMebibyte);
  EXPECT_TRUE(driver_holds(buffer.capacity()));

  void* const start = buffer.data();
  buffer.resize(0);
  buffer.shrink_to_fit();
  EXPECT_EQ(buffer.capacity(), 0U);
  buffer.resize(1);
  EXPECT_EQ(buffer.data(), start);
}

TEST_P(Growable, WaitsForNoQueueUnlessItUnmaps) {
  const Queue queue(device());
  GrowableBuffer buffer(kMaxSize, queue);
  Gate gate;
  queue.submit(gate.task());
  const SlowWork work(queue);
  buffer.resize(40 * kMebibyte);
  buffer.resize(39 * kMebibyte);
  buffer.shrink_to_fit();
  buffer.resize(0);
  EXPECT_FALSE(work.is_done());
  gate.open();
  buffer.shrink_to_fit();
  EXPECT_TRUE(work.is_done());
}

TEST_P(Growable, OutlastsTheWorkOfARecordedQueue) {
  const Queue other(device());
  auto buffer = std::make_unique<GrowableBuffer>(kMaxSize, Queue(device()));
  buffer->resize(1);
  buffer->record_use(other);
  const SlowWork work(other);
  buffer.reset();
  EXPECT_TRUE(work.is_done());
}

TEST_P(Growable, ARefusedSizeChangesNothing) {
  GrowableBuffer buffer(device().memory_info().total_bytes + 64 * kMebibyte + 1, Queue(device()));
  buffer.resize(100);
  const std::size_t capacity = buffer.capacity();
  EXPECT_TRUE(is_invalid("max_size", [&] { buffer.resize(buffer.max_size() + 1); }));
  EXPECT_TRUE(is_invalid("max_size", [&] { buffer.resize(SIZE_MAX); }));
  EXPECT_THROW(buffer.resize(buffer.max_size()), OutOfMemory);
  EXPECT_EQ(buffer.size(), 100U);
  EXPECT_EQ(buffer.capacity(), capacity);
}

TEST_P(Growable, RefusesBadArguments) {
  const Queue queue(device());
  EXPECT_TRUE(is_invalid("is 0", [&] { GrowableBuffer(0, queue); }));
  EXPECT_TRUE(is_invalid("overflow", [&] { GrowableBuffer(SIZE_MAX, queue); }));
  EXPECT_TRUE(is_invalid("another backend",
                         [&] { GrowableBuffer(1, queue).record_use(Queue(foreign_device())); }));
}

// NOLINTBEGIN(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
TEST_P(Growable, MovesWithItsAddress) {
  const Queue queue(device());
  GrowableBuffer first(kMaxSize, queue);
  first.resize(1);
  void* const start = first.data();
  GrowableBuffer second(kMaxSize, queue);
  second.resize(64 * kMebibyte);

  second = std::move(first);
  EXPECT_EQ(second.data(), start);
  EXPECT_EQ(second.size(), 1U);
  EXPECT_TRUE(driver_holds(second.capacity()));
  EXPECT_EQ(first.data(), nullptr);
  EXPECT_EQ(first.max_size(), 0U);
  EXPECT_TRUE(is_invalid("moved from", [&] { first.resize(1); }));
}
// NOLINTEND(bugprone-use-after-move, clang-analyzer-cplusplus.Move)

INSTANTIATE_TEST_SUITE_P(, Growable, all_backends(), OnDevice::name);

// A queue's own task cannot wait for it.
[[noreturn]] void drop_in_own_task_then_write() {
  const Queue queue{Device(Backend::host)};
  GrowableBuffer buffer(kMebibyte, queue);
  buffer.resize(1);
  auto* const byte = buffer.data<volatile char>();
  queue.submit([&] { buffer.reset(); });
  queue.submit([&] { *byte = 1; });
  queue.synchronize();
  std::_Exit(0);
}

TEST(GrowableOnHost, StaysMappedAndSaysSoIfItCannotWait) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(drop_in_own_task_then_write(), testing::ExitedWithCode(0),
              "freeing a growable buffer: .*its own queue");
}

}  // namespace
}  // namespace streampool::test
