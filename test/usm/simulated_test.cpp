// What only a simulated driver can show: its books, and hardware that lacks things.
#include <algorithm>
#include <random>

#include "backends/sim/sim_backend.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_registry.hpp"
#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

Device simulate(const sim::Hardware& hardware = {}) {
  return detail::Access::handle<Device>(detail::DeviceFamily::open(Backend::sim)
                                            ->add(std::make_unique<sim::Device>(hardware))
                                            .share());
}

sim::Device& driver_of(const Device& device) {
  return static_cast<sim::Device&>(detail::Access::state(device)->backend());
}

TEST(Simulated, TheDriverImportsExactlyThePagesOfLiveImports) {
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kPages = 64;
  constexpr std::uintptr_t kBase = 1 << 20;
  const Device device = simulate();
  const Queue queue(device);
  const Buffer buffer(kPages * kPage, queue);
  std::minstd_rand random(1);
  std::vector<std::pair<engine::Extent, HostImport>> live;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 12 >= live.size()) {
      const engine::Extent range{kBase + (random() % (56 * kPage)), 1 + (random() % (8 * kPage))};
      live.emplace_back(range,
                        HostImport(device, reinterpret_cast<void*>(range.address), range.size));
    } else {
      live.erase(live.begin() + static_cast<std::ptrdiff_t>(random() % live.size()));
    }
    // The driver refuses to release a range under this.
    queue.copy(buffer.data(), reinterpret_cast<void*>(kBase), buffer.size());

    const auto mark = [&](std::vector<bool>& pages, engine::Extent range) {
      for (auto page = range.address / kPage; page <= (range.end() - 1) / kPage; ++page) {
        pages.at(page - (kBase / kPage)) = true;
      }
    };
    std::vector<bool> wanted(kPages);
    std::vector<bool> imported(kPages);
    for (const auto& [range, import] : live) mark(wanted, range);
    for (const engine::Extent range : driver_of(device).imports()->ranges()) mark(imported, range);
    ASSERT_EQ(imported, wanted) << "step " << step;
  }
}

TEST(Simulated, WhatTheHardwareLacksIsNamed) {
  const Device device = simulate({.has_shared_memory = false, .can_import = false});
  EXPECT_FALSE(device.supports(MemoryKind::shared));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "no shared memory",
                         [&] { std::ignore = device.default_pool(MemoryKind::shared); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "cannot import",
                         [&] { import_host_memory(device, &device, 1); }));
}

TEST(Simulated, ADriverThatMapsNoPageTwiceStillFillsALimit) {
  const Device device = simulate({.maps_twice = false});
  const Queue queue(device);
  const Pool pool(device, "limit=64M");
  std::array<Buffer, 8> blocks;
  for (Buffer& block : blocks) block = Buffer(pool, 8 * kMebibyte, queue);
  for (const std::size_t index : {0, 2, 4, 6}) blocks.at(index).reset();
  EXPECT_NE(Buffer(pool, 32 * kMebibyte, queue).data(), nullptr);
  EXPECT_EQ(pool.stats().stitches, 0U);
}

TEST(Simulated, MemoryThatBlocksToGoBackWaitsUntilTheQueuesAreIdle) {
  const Device device = simulate({.blocks_to_deallocate = true});
  const Queue busy(device);
  const Queue idle(device);
  const std::size_t free_bytes = device.memory_info().free_bytes;
  const Stall stall(busy);
  std::ignore = Buffer(Pool(device, MemoryKind::shared), kMebibyte, idle);
  const Pool keeps_nothing(device, MemoryKind::shared, "release_threshold=0");
  std::ignore = Buffer(keeps_nothing, kMebibyte, idle);
  idle.synchronize();
  EXPECT_FALSE(stall.is_over());
  busy.synchronize();
  EXPECT_EQ(device.memory_info().free_bytes, free_bytes);
}

TEST(Simulated, UnpooledMemoryThatBlocksToGoBackWaitsToo) {
  const Device device = simulate({.blocks_to_deallocate = true});
  const Queue busy(device);
  const Queue idle(device);
  const Pool pool(device, "pooling=false");
  const Stall stall(busy);
  for (int round = 0; round < 3; ++round) {
    std::ignore = Buffer(pool, kMebibyte, idle);
    pool.deallocate_sync(pool.allocate_sync(kMebibyte));
  }
  EXPECT_FALSE(stall.is_over());
  busy.synchronize();
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
}

TEST(Simulated, ASlabOverMemoryThatAWaitGaveServesOthersOnceTheWorkIsDone) {
  const Device device = simulate();
  const Queue first(device);
  const Queue second(device);
  const Pool pool(device, "limit=2M");
  const Stall stall(first);
  std::ignore = Buffer(pool, 2 * kMebibyte, first);
  second.wait(first);
  const Buffer slot(pool, 20 * kKibibyte, second);
  const Buffer rest(pool, (2 * kMebibyte) - (64 * kKibibyte), second);
  EXPECT_NO_THROW(Buffer(pool, 20 * kKibibyte, Queue(device)));
}

TEST(Simulated, ASynchronousFreeGivesOtherQueuesNothingToWaitFor) {
  const Device device = simulate();
  const Queue first(device);
  const Queue second(device);
  const Pool pool(device, "limit=2M,max_wait=0");
  void* const block = pool.allocate(2 * kMebibyte, first);
  const Stall stall(first);
  pool.deallocate_sync(block);
  EXPECT_EQ(pool.try_allocate(2 * kMebibyte, second), nullptr);
  EXPECT_EQ(pool.stats().waits, 0U);
}

TEST(Simulated, SharedAndDeviceMemoryGiveWayToEachOtherAndHostMemoryStays) {
  const Device device = simulate({.memory_bytes = 64 * kMebibyte});
  const Queue queue(device);
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared, MemoryKind::device}) {
    deallocate(allocate(64 * kMebibyte, kind, queue), queue);
  }
  EXPECT_EQ(device.default_pool(MemoryKind::shared).stats().reserved_bytes, 0U);
  EXPECT_EQ(device.default_pool(MemoryKind::host).stats().reserved_bytes, 64 * kMebibyte);
}

TEST(Simulated, AHostThatRunsAheadWaitsRatherThanPinMoreThanMaxPending) {
  const Device device = simulate();
  const Queue queue(device);
  const Pool pool(device, MemoryKind::host, "max_pending=16M");
  for (int round = 0; round < 100; ++round) {
    const Buffer staging = Buffer::for_host(pool, 4 * kMebibyte, queue);
    queue.memset(staging.data(), 0, staging.size());
  }
  EXPECT_LE(pool.stats().peak_reserved_bytes, 24 * kMebibyte);
}

}  // namespace
}  // namespace streampool::test
