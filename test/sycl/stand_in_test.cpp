// Pools on a device with virtual memory, and the calls of a warm pair.
#include "test/sycl/stand_in.hpp"

#include <gtest/gtest.h>

#include <array>
#include <tuple>

#include "test/sycl/fixture.hpp"

namespace streampool::test {
namespace {

class WithVirtualMemory : public Sycl {
 protected:
  WithVirtualMemory() {
    // What earlier tests' default pools hold goes back now, and not in the middle of this one.
    for (const Pool& pool : all_pools()) pool.trim();
    stand_in.is_cuda = stand_in.refuses_to_reserve = false;
    stand_in.memory_size = SIZE_MAX;
  }

  /// Gives the stitches that it takes to fit a block into two holes.
  std::uint64_t fill_two_holes() {
    const StandIn before = stand_in;
    std::uint64_t stitches = 0;
    {
      const syclex::memory_pool pool = limited_pool(48 * kMiB);
      std::array<void*, 3> blocks{};
      for (void*& block : blocks) block = syclex::async_malloc_from_pool(queue, 16 * kMiB, pool);
      paint(queue, blocks[1], 16 * kMiB, 1);
      syclex::async_free(queue, blocks[0]);
      syclex::async_free(queue, blocks[2]);
      void* const joined = syclex::async_malloc_from_pool(queue, 32 * kMiB, pool);
      paint(queue, joined, 32 * kMiB, 2);
      EXPECT_TRUE(holds_only(queue, blocks[1], 16 * kMiB, 1));
      EXPECT_TRUE(holds_only(queue, joined, 32 * kMiB, 2));
      EXPECT_EQ(syclex::get_pointer_type(joined, context), Kind::device);
      EXPECT_EQ(stand_in.physical_bytes - before.physical_bytes, 48 * kMiB);
      stitches = pool.native().stats().stitches;
      syclex::async_free(queue, blocks[1]);
      syclex::async_free(queue, joined);
    }
    syclex::wait_and_release(queue);
    EXPECT_EQ(std::tie(stand_in.physical_bytes, stand_in.reservations, stand_in.mappings),
              std::tie(before.physical_bytes, before.reservations, before.mappings));
    return stitches;
  }
};

TEST_F(WithVirtualMemory, APoolStitchesOnCuda) {
  stand_in.is_cuda = true;
  EXPECT_EQ(fill_two_holes(), 1);
}

TEST_F(WithVirtualMemory, APoolMovesIdlePagesElsewhere) { EXPECT_EQ(fill_two_holes(), 0); }

TEST_F(WithVirtualMemory, ADriverThatCannotReserveGetsPlainAllocations) {
  stand_in.refuses_to_reserve = true;
  void* const block = syclex::malloc_device(kMiB, queue);
  EXPECT_EQ(sycl::get_pointer_type(block, context), Kind::device);
  syclex::free(block, queue);
}

TEST_F(WithVirtualMemory, AContextOfTwoDevicesGetsPlainAllocations) {
  if (device.get_info<sycl::info::device::partition_max_sub_devices>() < 2) {
    GTEST_SKIP() << "the CPU cannot be divided";
  }
  const auto parts =
      device.create_sub_devices<sycl::info::partition_property::partition_equally>(1);
  const sycl::context both(parts);
  void* const block = syclex::malloc_device(kMiB, parts[0], both);
  EXPECT_EQ(sycl::get_pointer_type(block, both), Kind::device);
  syclex::free(block, both);
}

TEST_F(WithVirtualMemory, AnotherContextsIdleMemoryMakesRoom) {
  stand_in.memory_size = stand_in.physical_bytes + 64 * kMiB;
  const sycl::context other(device);
  EXPECT_EQ(syclex::malloc_device(128 * kMiB, device, other), nullptr);
  syclex::free(syclex::malloc_device(48 * kMiB, queue), queue);
  void* const block = syclex::malloc_device(48 * kMiB, device, other);
  EXPECT_NE(block, nullptr);
  syclex::free(block, other);
}

TEST_F(Sycl, SharedBlocksAreAllocationsOfTheirOwnWhereThoseMigrateWhole) {
  stand_in.migrates_shared_memory = true;
  void* const first = syclex::malloc_shared(256, queue);
  stand_in.migrates_shared_memory = false;
  void* const second = syclex::async_malloc(queue, Kind::shared, 256);
  syclex::free(first, queue);
  EXPECT_EQ(sycl::get_pointer_type(first, context), Kind::unknown);
  EXPECT_EQ(sycl::get_pointer_type(second, context), Kind::shared);
  syclex::async_free(queue, second);
  syclex::wait_and_release(queue);
  EXPECT_EQ(default_pool(Kind::shared).get_reserved_size_current(), 0);
}

TEST_F(Sycl, AWarmPairOnlyAsksWhetherItsQueueIsRecording) {
  for (const Kind kind : {Kind::device, Kind::host, Kind::shared}) {
    const syclex::memory_pool pool(queue, kind);
    const sycl::queue other = make_queue();
    const auto pairs = [&] {
      for (const std::size_t size : {std::size_t{256}, kMiB}) {
        syclex::async_free(queue, syclex::async_malloc(queue, kind, size));
        syclex::async_free(other, syclex::async_malloc_from_pool(other, size, pool));
      }
    };
    const auto synchronous_pair = [&] { syclex::free(syclex::malloc(256, queue, kind), queue); };
    for (const std::function<void()>& calls :
         {std::function<void()>(pairs), std::function<void()>(synchronous_pair)}) {
      for (int round = 0; round < 3; ++round) calls();
      // The pools' own thread has to be out of SYCL too.
      syclex::detail::Submitter::instance().ask([] { return std::nullopt; }).wait();
      const std::uint64_t before = default_pool(kind).native().stats().hits;
      without_sycl([&] {
        for (int round = 0; round < 1000; ++round) calls();
      });
      EXPECT_GE(default_pool(kind).native().stats().hits, before + 1000);
    }
  }
}

TEST_F(Sycl, ACallOfSyclIsNoticed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(without_sycl([&] { std::ignore = queue.is_in_order(); }), "");
}

}  // namespace
}  // namespace streampool::test
