// memory_pool, its properties, and the refusals of the asynchronous calls.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <streampool/streampool.hpp>
#include <string>
#include <unordered_set>

#include "test/support/eventually.hpp"
#include "test/sycl/fixture.hpp"

namespace streampool::test {
namespace {

using sycl::errc;
using syclex::memory_pool;
using syclex::properties;
using testing::HasSubstr;

class Pools : public Sycl, public testing::WithParamInterface<Kind> {
 protected:
  const Kind kind = GetParam();
};

TEST_P(Pools, DescribeThemselvesAndAreSharedHandles) {
  memory_pool pool(queue, kind, properties{syclex::initial_threshold{kMiB}});
  EXPECT_EQ(pool.get_context(), context);
  EXPECT_EQ(pool.get_device(), device);
  EXPECT_EQ(pool.get_alloc_kind(), kind);
  memory_pool copy = pool;
  copy.increase_threshold_to(3 * kMiB);
  copy.increase_threshold_to(2 * kMiB);
  EXPECT_EQ(pool.get_threshold(), 3 * kMiB);
  EXPECT_EQ(std::unordered_set({pool, copy, memory_pool(queue, kind)}).size(), 2);

  EXPECT_EQ(pool.get_reserved_size_current(), 0);
  void* const block = syclex::async_malloc_from_pool(queue, 1000, pool);
  EXPECT_EQ(sycl::get_pointer_type(block, context), kind);
  EXPECT_EQ(pool.get_used_size_current(), 1000);
  syclex::async_free(queue, block);
  EXPECT_EQ(pool.get_used_size_current(), 0);
  EXPECT_EQ(pool.get_reserved_size_current(), 2 * kMiB);
}

TEST_P(Pools, TheDefaultOneServesAsyncMallocAndMalloc) {
  EXPECT_EQ(default_pool(kind), default_pool(kind));
  EXPECT_EQ(default_pool(kind).get_threshold(), 0);
  default_pool(kind).increase_threshold_to(SIZE_MAX);
  EXPECT_EQ(default_pool(kind).get_threshold(), SIZE_MAX);
  void* const first = syclex::async_malloc(queue, kind, 100);
  void* const second = syclex::malloc(20, device, context, kind);
  EXPECT_EQ(default_pool(kind).get_used_size_current(), 120);
  syclex::free(first, context);
  syclex::async_free(queue, second);
  EXPECT_EQ(default_pool(kind).get_used_size_current(), 0);
  EXPECT_EQ(syclex::async_malloc(queue, kind, 0), nullptr);
  syclex::async_free(queue, nullptr);
}

TEST_P(Pools, AMaximumSizeIsRoundedUpAndThenHolds) {
  const memory_pool pool = limited_pool(2 * kMiB + 1, kind);
  void* const block = syclex::async_malloc_from_pool(queue, 4 * kMiB, pool);
  EXPECT_TRUE(
      throws(errc::memory_allocation, [&] { syclex::async_malloc_from_pool(queue, 1, pool); }));
  syclex::async_free(queue, block);
  EXPECT_NE(syclex::async_malloc_from_pool(queue, 1, pool), nullptr);
  EXPECT_NE(syclex::async_malloc_from_pool(queue, 1024, limited_pool(1024, kind)), nullptr);
  EXPECT_TRUE(throws(errc::memory_allocation, [&] { std::ignore = limited_pool(SIZE_MAX, kind); }));
  EXPECT_TRUE(
      throws(errc::memory_allocation, [&] { syclex::async_malloc(queue, kind, SIZE_MAX); }));
}

TEST_P(Pools, ZeroInitClearsEveryBlock) {
  const memory_pool pool(queue, kind, properties{syclex::zero_init{}});
  for (const Order order : {Order::kInOrder, Order::kOutOfOrder}) {
    sycl::queue on = make_queue(order);
    for (int round = 0; round < 3; ++round) {
      void* const block = syclex::async_malloc_from_pool(on, 1001, pool);
      EXPECT_TRUE(holds_only(on, block, 1001, 0));
      paint(on, block, 1001, 9).wait();
      syclex::async_free(on, block);
    }
  }
}

TEST_P(Pools, AReadOnlyOneTakesCopiesAndServesKernels) {
  const memory_pool pool(
      queue, kind, properties{syclex::property::memory_pool::read_only{}, syclex::zero_init{}});
  EXPECT_TRUE(pool.native().is_read_only());
  EXPECT_EQ(pool.get_alloc_kind(), kind);
  auto* const input = static_cast<int*>(syclex::async_malloc_from_pool(queue, sizeof(int), pool));
  auto* const output = syclex::malloc_shared<int>(1, queue);
  const int value = 21;
  queue.copy(&value, input, 1);
  queue.single_task([=] { *output = 2 * *input; }).wait();
  EXPECT_EQ(*output, 42);
  syclex::async_free(queue, input);
}

TEST_P(Pools, OneOverAnAllocationUsesThatAlone) {
  for (const bool is_pooled : {false, true}) {
    auto* const memory = static_cast<char*>(is_pooled ? syclex::malloc(kMiB, queue, kind)
                                                      : sycl::malloc(kMiB, queue, kind));
    {
      memory_pool pool(context, memory, kMiB, properties{syclex::zero_init{}});
      EXPECT_EQ(pool.get_alloc_kind(), kind);
      pool.increase_threshold_to(2 * kMiB);
      EXPECT_EQ(pool.get_threshold(), kMiB);
      auto* const block = static_cast<char*>(syclex::async_malloc_from_pool(queue, kMiB / 2, pool));
      EXPECT_TRUE(block >= memory && block + kMiB / 2 <= memory + kMiB);
      EXPECT_TRUE(holds_only(queue, block, kMiB / 2, 0));
      EXPECT_TRUE(throws(errc::memory_allocation,
                         [&] { syclex::async_malloc_from_pool(queue, kMiB, pool); }));
      syclex::async_free(queue, block);
      queue.wait();
    }
    syclex::free(memory, queue);
    EXPECT_EQ(syclex::get_pointer_type(memory, context), Kind::unknown);
  }
}

TEST_P(Pools, ADroppedOneLivesOnForItsBlocks) {
  void* const block = syclex::async_malloc_from_pool(queue, 100, memory_pool(queue, kind));
  paint(queue, block, 100, 3);
  EXPECT_TRUE(holds_only(queue, block, 100, 3));
  syclex::async_free(queue, block);
  syclex::wait_and_release(queue);
  EXPECT_EQ(sycl::get_pointer_type(block, context), Kind::unknown);
}

TEST_P(Pools, KeepTheirThresholdAndGiveBackTheRest) {
  for (const Order order : {Order::kInOrder, Order::kOutOfOrder}) {
    const sycl::queue on = make_queue(order);
    const memory_pool pool(on, kind, properties{syclex::initial_threshold{4 * kMiB}});
    for (void* const block : {syclex::async_malloc_from_pool(on, 4 * kMiB, pool),
                              syclex::async_malloc_from_pool(on, 4 * kMiB, pool)}) {
      syclex::async_free(on, block);
    }
    syclex::wait_and_release(on);
    EXPECT_EQ(pool.get_reserved_size_current(), 4 * kMiB);
  }
}

TEST_P(Pools, OneOfAnotherContextIsRefusedAndNothingChanges) {
  const memory_pool pool(queue, kind);
  void* const block = syclex::async_malloc_from_pool(queue, 100, pool);
  const PoolStats before = pool.native().stats();
  const sycl::queue foreign(sycl::context(device), device);
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_malloc_from_pool(foreign, 1, pool); }));
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_free(foreign, block); }));
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::free(block, foreign); }));
  EXPECT_TRUE(throws(errc::invalid, [&] {
    syclex::submit(foreign, [&](sycl::handler& h) { syclex::async_malloc_from_pool(h, 1, pool); });
  }));
  EXPECT_TRUE(throws(errc::invalid, [&] {
    syclex::submit(foreign, [&](sycl::handler& h) { syclex::async_free(h, block); });
  }));
  EXPECT_TRUE(throws(errc::invalid, [&] { memory_pool(foreign.get_context(), block, 100); }));
  EXPECT_EQ(pool.native().stats().allocations, before.allocations);
  EXPECT_EQ(pool.get_used_size_current(), 100);
  syclex::async_free(queue, block);
}

INSTANTIATE_TEST_SUITE_P(All, Pools, testing::Values(Kind::device, Kind::host, Kind::shared),
                         [](const auto& info) { return name_of(info.param); });

TEST_F(Sycl, AWrongKindIsRefusedAndNoPoolIsMade) {
  const std::size_t before = all_pools().size();
  for (const Kind kind : {Kind::device, Kind::shared, Kind::unknown}) {
    EXPECT_TRUE(throws(errc::invalid, [&] { memory_pool(context, kind); }));
    EXPECT_TRUE(throws(errc::invalid, [&] { syclex::get_default_memory_pool(context, kind); }));
  }
  for (const Kind kind : {Kind::host, Kind::unknown}) {
    EXPECT_TRUE(throws(errc::invalid, [&] { memory_pool(context, device, kind); }));
    EXPECT_TRUE(
        throws(errc::invalid, [&] { syclex::get_default_memory_pool(context, device, kind); }));
  }
  EXPECT_TRUE(throws(errc::invalid, [&] { memory_pool(queue, Kind::unknown); }));
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_malloc(queue, Kind::unknown, 1); }));
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::malloc(1, queue, Kind::unknown); }));
  int ordinary = 0;
  EXPECT_TRUE(throws(errc::invalid, [&] { memory_pool(context, &ordinary, kMiB); }));
  EXPECT_EQ(all_pools().size(), before);
}

TEST_F(Sycl, DevicesOfOneContextShareOnlyHostPools) {
  if (device.get_info<sycl::info::device::partition_max_sub_devices>() < 2) {
    GTEST_SKIP() << "the CPU cannot be divided";
  }
  const auto parts =
      device.create_sub_devices<sycl::info::partition_property::partition_equally>(1);
  const sycl::context both({parts[0], parts[1]});
  const sycl::queue first(both, parts[0]);
  sycl::queue second(both, parts[1]);
  const memory_pool pool(first, Kind::device);
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_malloc_from_pool(second, 1, pool); }));
  void* const block = syclex::async_malloc_from_pool(first, 1, pool);
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_free(second, block); }));
  EXPECT_EQ(pool.get_used_size_current(), 1);
  syclex::free(block, second);
  EXPECT_TRUE(throws(errc::invalid, [&] { memory_pool(both, device, Kind::device); }));

  const memory_pool host(first, Kind::host);
  void* const pinned = syclex::async_malloc_from_pool(second, 64, host);
  paint(second, pinned, 64, 5).wait();
  EXPECT_TRUE(holds_only(second, pinned, 64, 5));
  syclex::async_free(first, pinned);
  EXPECT_EQ(syclex::get_pointer_device(syclex::malloc_shared(1, second), both), parts[1]);
}

TEST_F(Sycl, ABadFreeIsRefusedAndNothingChanges) {
  for (const Order order : {Order::kInOrder, Order::kOutOfOrder}) {
    sycl::queue on = make_queue(order);
    auto* const block = static_cast<char*>(syclex::async_malloc(on, Kind::device, kMiB));
    void* const plain = sycl::malloc_device(1, on);
    EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_free(on, block + 256); }));
    EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_free(on, plain); }));
    EXPECT_TRUE(throws(errc::invalid, [&] {
      on.submit([&](sycl::handler& handler) { syclex::async_free(handler, plain); });
    }));
    EXPECT_EQ(default_pool().get_used_size_current(), kMiB);
    syclex::async_free(on, block);
    EXPECT_TRUE(throws(errc::invalid, [&] { syclex::async_free(on, block); }));
    EXPECT_TRUE(throws(errc::invalid, [&] { syclex::free(block, on); }));
    sycl::free(plain, on);
  }
}

TEST_F(Sycl, AHandlerOfAnUnknownQueueHasNoDefaultPool) {
  EXPECT_TRUE(throws(errc::feature_not_supported, [&] {
    queue.submit([](sycl::handler& handler) { syclex::async_malloc(handler, Kind::device, 1); });
  }));
}

TEST_F(Sycl, TheEnvironmentsKnobsReachDefaultPoolsAndTheyAreRecorded) {
  const std::string path = testing::TempDir() + "sycl.csv";
  setenv("STREAMPOOL_CONF", ("custom.limit=4M,host.limit=2M,device.record=" + path).c_str(), 1);
  syclex::async_free(queue, syclex::async_malloc(queue, Kind::device, 12345));
  EXPECT_EQ(syclex::malloc_device(5 * kMiB, queue), nullptr);
  EXPECT_EQ(syclex::malloc_host(3 * kMiB, queue), nullptr);
  setenv("STREAMPOOL_CONF", "limit=lots", 1);
  EXPECT_TRUE(throws(errc::invalid, [&] { syclex::malloc_shared(1, queue); }));
  unsetenv("STREAMPOOL_CONF");
  syclex::wait_and_release(queue);
  std::stringstream trace;
  trace << std::ifstream(path).rdbuf();
  EXPECT_THAT(trace.str(), HasSubstr(",12345"));
}

TEST_F(Sycl, IdleMemoryGoesBackAfterItsTime) {
  const memory_pool pool(queue, Kind::device, properties{syclex::knobs{"release_after=20ms"}});
  syclex::async_free(queue, syclex::async_malloc_from_pool(queue, kMiB, pool));
  EXPECT_TRUE(eventually([&] { return pool.get_reserved_size_current() == 0; }));
}

TEST_F(Sycl, TheDebugKnobFindsAKernelsOverrun) {
  for (const Order order : {Order::kInOrder, Order::kOutOfOrder}) {
    std::string log;
    set_log_callback([&](std::string_view message) { log.append(message); });
    sycl::queue on = make_queue(order);
    const memory_pool pool(on, Kind::device, properties{syclex::knobs{"debug=true"}});
    for (const std::size_t painted : {100, 101}) {
      EXPECT_EQ(log, "");
      void* const block = syclex::async_malloc_from_pool(on, 100, pool);
      paint(on, block, painted, 1);
      syclex::async_free(on, block);
      syclex::wait_and_release(on);
      pool.native().trim();
    }
    set_log_callback({});
    EXPECT_THAT(log, HasSubstr("overrun"));
  }
}

TEST_F(Sycl, ANewContextTakesBackTheIdleMemoryOfOlderOnes) {
  syclex::free(syclex::malloc_device(kMiB, queue), queue);
  EXPECT_EQ(default_pool().get_reserved_size_current(), 2 * kMiB);
  const sycl::context newer(device);
  syclex::free(syclex::malloc_host(1, newer), newer);
  EXPECT_EQ(default_pool().get_reserved_size_current(), 0);
}

}  // namespace
}  // namespace streampool::test
