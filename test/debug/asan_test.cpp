// What AddressSanitizer sees of the blocks that the host can touch.
#include <gtest/gtest.h>

#ifdef __SANITIZE_ADDRESS__

#include <sanitizer/asan_interface.h>

#include <cstring>
#include <future>
#include <string>
#include <tuple>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

constexpr const char* kReport = "AddressSanitizer: use-after-poison";

void write_at(void* block, std::ptrdiff_t offset) {
  static_cast<volatile char*>(block)[offset] = 1;
}

bool is_open(void* block, std::size_t size) {
  return __asan_region_is_poisoned(block, size) == nullptr;
}
bool is_closed(void* block, std::ptrdiff_t offset = 0) {
  return __asan_address_is_poisoned(static_cast<char*>(block) + offset) != 0;
}

class Asan : public testing::TestWithParam<std::tuple<Backend, MemoryKind, bool>> {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    if (backend_info(backend()).device_count == 0) GTEST_SKIP() << "no cuda device";
  }

  static Backend backend() { return std::get<Backend>(GetParam()); }
  static bool has_knob() { return std::get<bool>(GetParam()); }
  static Device device() { return Device(backend()); }
  static Pool make_pool(const std::string& knobs = {}) {
    return Pool(device(), std::get<MemoryKind>(GetParam()), (has_knob() ? "debug=1," : "") + knobs);
  }
};

TEST_P(Asan, ReportsAnOverrunAndAUseAfterFree) {
  const Pool pool = make_pool();
  void* const block = pool.allocate_sync(1001);
  std::memset(block, 0, 1001);
  EXPECT_DEATH(write_at(block, 1001), kReport);
  pool.deallocate_sync(block);
  EXPECT_DEATH(write_at(block, 0), kReport);
}

TEST_P(Asan, SeesExactlyTheBytesThatWereAskedFor) {
  const Queue queue(device());
  for (const char* knobs : {"", "zero_init=true", "pooling=false"}) {
    const Pool pool = make_pool(knobs);
    for (const std::size_t size : {250, 1, 100'001, 50'003}) {
      void* const block = pool.allocate(size, queue);
      queue.memset(block, 1, size);
      queue.synchronize();
      EXPECT_TRUE(is_open(block, size) && is_closed(block, size)) << knobs << " " << size;
      pool.deallocate(block, queue);
    }
  }
}

TEST_P(Asan, TheKnobsGuardsSeparateNeighbours) {
  const Pool pool = make_pool();
  std::vector<void*> blocks(4);
  for (void*& block : blocks) block = pool.allocate_sync(256);
  EXPECT_EQ(is_closed(blocks[1], -1) && is_closed(blocks[1], 256), has_knob());
  for (void* const block : blocks) pool.deallocate_sync(block);
}

TEST_P(Asan, LetsWorkFromBeforeTheFreeTouchTheBlock) {
  const Pool pool = make_pool();
  const Queue a(device());
  const Queue b(device());
  for (const Queue& user : {a, b}) {
    void* const block = pool.allocate(1000, a);
    a.synchronize();
    Gate gate;
    user.submit(gate.task());
    user.submit([block] { write_at(block, 999); });
    pool.record_use(block, user);
    pool.deallocate(block, a);
    EXPECT_TRUE(is_open(block, 1000));
    gate.open();
    a.synchronize();
    user.synchronize();
    EXPECT_TRUE(is_closed(block));
  }
}

TEST_P(Asan, LeavesABlockOpenThatTheQueueHasReusedMeanwhile) {
  const Pool pool = make_pool("limit=2M,max_wait=0");
  const Queue queue(device());
  Gate gate;
  queue.submit(gate.task());
  void* const first = pool.allocate(1'500'000, queue);
  queue.memset(first, 1, 1'500'000);
  pool.deallocate(first, queue);
  void* const second = pool.allocate(1'200'001, queue);
  ASSERT_EQ(second, first);
  queue.memset(second, 2, 1'200'001);
  gate.open();
  queue.synchronize();
  EXPECT_TRUE(is_open(second, 1'200'001));
  EXPECT_TRUE(is_closed(second, 1'200'001) && is_closed(second, 1'499'999));
  pool.deallocate(second, queue);
}

TEST_P(Asan, OpensMemoryThatGoesBack) {
  const Pool pool = make_pool();
  const Queue queue(device());
  void* const block = pool.allocate(3'000'000, queue);
  pool.deallocate(block, queue);
  queue.synchronize();
  ASSERT_TRUE(is_closed(block));
  ASSERT_NE(pool.trim(), 0U);
  EXPECT_TRUE(is_open(block, 3'000'000));
}

TEST(AsanOnHostQueues, ClosesABlockBeforeTheNextTask) {
  const Queue queue((Device(Backend::host)));
  Gate gate;
  queue.submit(gate.task());
  void* const block = allocate(1000, MemoryKind::device, queue);
  deallocate(block, queue);
  std::promise<bool> was_closed;
  queue.submit([&] { was_closed.set_value(is_closed(block)); });
  gate.open();
  EXPECT_TRUE(was_closed.get_future().get());
  queue.synchronize();
}

INSTANTIATE_TEST_SUITE_P(All, Asan,
                         testing::Combine(testing::Values(Backend::host, Backend::cuda),
                                          testing::Values(MemoryKind::host, MemoryKind::shared),
                                          testing::Bool()),
                         [](const auto& info) {
                           return std::string(to_string(std::get<Backend>(info.param))) + "_" +
                                  std::string(to_string(std::get<MemoryKind>(info.param))) +
                                  (std::get<bool>(info.param) ? "_debug" : "");
                         });

}  // namespace
}  // namespace streampool::test

#else

TEST(Asan, IsNotInThisBuild) { GTEST_SKIP() << "another sanitizer is in use"; }

#endif
