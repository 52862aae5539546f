// Pauses and resumes that are short of memory, on a simulated machine of known size.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include "backends/sim/sim_backend.hpp"
#include "pool/pause/live_spans.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_registry.hpp"
#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

class SmallMachine : public testing::Test {
 protected:
  static Device open() {
    auto backend = std::make_unique<sim::Device>(sim::Hardware{.memory_bytes = 10 * kGibibyte}, 0,
                                                 std::make_shared<sim::Family>(8 * kGibibyte));
    return detail::Access::handle<Device>(
        detail::DeviceFamily::open(Backend::sim)->add(std::move(backend)).share());
  }
  [[nodiscard]] std::size_t free_bytes() const { return device.memory_info().free_bytes; }

  const Device device = open();
  const Queue queue{device};
  const Pool pool{device};
  const Buffer block{pool, 6 * kGibibyte, queue};
};

TEST_F(SmallMachine, APauseSaysHowMuchHostMemoryItLacks) {
  const Pool pinned(device, MemoryKind::host);
  Buffer rival(pinned, 3 * kGibibyte, queue);
  EXPECT_TRUE(runs_out("lacks 1073741824 bytes (1024.0 MiB) of host", [&] { pool.pause(); }));
  EXPECT_FALSE(pool.is_paused());
  EXPECT_EQ(pool.stats().reserved_bytes, 6 * kGibibyte);
  EXPECT_EQ(pool.host_copy_bytes(), 0U);
  EXPECT_NE(Buffer(pool, 256, queue).data(), nullptr);

  // The pinned pool's idle memory makes way.
  rival.reset();
  pool.pause();
  EXPECT_EQ(free_bytes(), 10 * kGibibyte);
}

TEST_F(SmallMachine, AResumeSaysHowMuchTheDeviceLacks) {
  pool.pause();
  const Pool other(device);
  const Buffer stays(other, kGibibyte, queue);
  Buffer rival(other, 6 * kGibibyte, queue);
  EXPECT_TRUE(
      runs_out("lacks 3221225472 bytes (3072.0 MiB) on the device", [&] { pool.resume(); }));
  EXPECT_TRUE(pool.is_paused());
  EXPECT_EQ(free_bytes(), 3 * kGibibyte);

  // It takes only what it needs of the other's idle memory, though that is still pending.
  rival.reset();
  pool.resume();
  EXPECT_GE(other.stats().reserved_bytes, (4 * kGibibyte) - (64 * kMebibyte));
}

TEST_F(SmallMachine, AResumeHeedsALimitThatWasLowered) {
  pool.pause();
  pool.set_limit(4 * kGibibyte);
  EXPECT_TRUE(runs_out("(2048.0 MiB) under the pool's limit", [&] { pool.resume(); }));
  pool.set_limit(no_limit);
  pool.resume();
  EXPECT_EQ(free_bytes(), 4 * kGibibyte);
}

TEST_F(SmallMachine, APausedPoolHasNothingForItsSiblings) {
  Buffer freed(pool, 2 * kGibibyte, queue);
  pool.pause(PauseMode::drop);
  freed.reset();
  const Pool idle(device, "initial_size=9G");
  const Pool other(device);
  EXPECT_NE(Buffer(other, 2 * kGibibyte, queue).data(), nullptr);
  EXPECT_EQ(pool.paused_bytes(), 6 * kGibibyte);
}

TEST_F(SmallMachine, OutOfMemoryDoesNotAdviseFreeingWhatIsPaused) {
  const Budget budget(2 * kGibibyte);
  const Pool paused(device, budget);
  const Buffer asleep(paused, 2 * kGibibyte, queue);
  paused.pause();
  EXPECT_THAT(
      [&] { Buffer(Pool(device, budget), 3 * kGibibyte, queue).reset(); },
      testing::ThrowsMessage<OutOfMemory>(testing::Not(testing::HasSubstr("free at least"))));
}

TEST_F(SmallMachine, APoolThatResumesWithNothingGrowsLikeANewOne) {
  const auto calls_to_grow = [&](const Pool& empty) {
    const std::uint64_t before = empty.stats().driver_calls;
    const Buffer grown(empty, kGibibyte, queue);
    return empty.stats().driver_calls - before;
  };
  // Both see the same free memory before either grows.
  const Pool fresh(device);
  const Pool resumed(device);
  resumed.pause();
  resumed.resume();
  EXPECT_EQ(calls_to_grow(resumed), calls_to_grow(fresh));
}

TEST(LiveSpans, JoinCloseBlocksAndAreCutToThePages) {
  using engine::Extent;
  const std::size_t gap = engine::LiveSpans::kLargestGap;
  const engine::LiveSpans spans({{10 * gap, 512}, {0, 256}, {256 + gap, 256}, {513 + 2 * gap, 1}});
  EXPECT_EQ(spans.bytes(), gap + 512 + 1 + 512);
  std::vector<std::tuple<std::size_t, std::size_t, std::size_t>> seen;
  spans.for_each_in({100, 10 * gap}, [&](Extent span, std::size_t offset) {
    seen.emplace_back(span.address, span.size, offset);
  });
  EXPECT_THAT(seen, testing::ElementsAre(std::tuple(100, gap + 412, 100),
                                         std::tuple(513 + 2 * gap, 1, gap + 512),
                                         std::tuple(10 * gap, 100, gap + 513)));
}

}  // namespace
}  // namespace streampool::test
