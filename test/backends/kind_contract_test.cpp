// Plain memory, of each kind that a device offers.
#include <algorithm>
#include <cstddef>
#include <limits>
#include <vector>

#include "test/backends/contract.hpp"

namespace streampool::test {
namespace {

using engine::Extent;
using engine::kKiB;
using engine::kMiB;
using engine::kMinAlignment;
using engine::MemoryKind;
using engine::Reach;

using KindContract = Contract;

TEST_P(KindContract, DeviceMemoryIsOneOfTheKinds) {
  EXPECT_EQ(backend().memory_of(MemoryKind::kDevice), &backend().memory());
}

TEST_P(KindContract, EachReportsItsMemory) {
  for (const MemoryKind kind : device().kinds()) {
    const engine::MemoryInfo info = backend().memory_of(kind)->info();
    EXPECT_GT(info.free_bytes, 0U) << name_of(kind);
    EXPECT_LE(info.free_bytes, info.total_bytes) << name_of(kind);
  }
}

TEST_P(KindContract, AllocationsOfAnySizeAreAlignedAndApart) {
  std::vector<Extent> all;
  for (const MemoryKind kind : device().kinds()) {
    for (const std::size_t size : {kMinAlignment, kMinAlignment, 3 * kMinAlignment, 2 * kMiB,
                                   4 * kKiB + kMinAlignment, 2 * kMiB + kMinAlignment}) {
      all.push_back(device().allocate(kind, size));
      EXPECT_EQ(all.back().address % kMinAlignment, 0U) << size << " bytes of " << name_of(kind);
    }
  }
  std::ranges::sort(all, {}, &Extent::address);
  for (unsigned i = 1; i < all.size(); ++i) EXPECT_LE(all[i - 1].end(), all[i].address);
  if (!has_bytes()) return;
  for (unsigned i = 0; i < all.size(); ++i) device().write(all[i].address, noise(all[i].size, i));
  for (unsigned i = 0; i < all.size(); ++i) {
    EXPECT_TRUE(device().holds(all[i].address, noise(all[i].size, i))) << all[i].size << " bytes";
  }
}

TEST_P(KindContract, AbsurdSizesAreRefusedHarmlessly) {
  constexpr std::size_t kLargestSize =
      engine::round_down(std::numeric_limits<std::size_t>::max(), 2 * kMiB);
  for (const MemoryKind kind : device().kinds()) {
    engine::MemoryProvider& memory = *backend().memory_of(kind);
    EXPECT_FALSE(memory.allocate(engine::kMaxRequest)) << name_of(kind);
    EXPECT_FALSE(memory.allocate(kLargestSize)) << name_of(kind);
    memory.deallocate({memory.allocate(2 * kMiB).value(), 2 * kMiB});
  }
}

TEST_P(KindContract, TheHostTouchesHostAndSharedMemory) {
  if (!has_bytes()) GTEST_SKIP() << "the device has no bytes";
  const Bytes from_host = noise(8 * kKiB, 1);
  const Bytes from_device = noise(8 * kKiB, 2);
  const Extent on_device = device().allocate(MemoryKind::kDevice, 8 * kKiB);
  for (const MemoryKind kind : device().kinds()) {
    if (kind == MemoryKind::kDevice) continue;
    SCOPED_TRACE(name_of(kind));
    const Extent memory = device().allocate(kind, on_device.size);
    std::ranges::copy(from_host, on_host(memory).begin());
    commands().copy(device().queue(), on_device.address, memory.address, memory.size);
    EXPECT_TRUE(device().holds(on_device.address, from_host));

    device().write(on_device.address, from_device);
    commands().copy(device().queue(), memory.address, on_device.address, memory.size);
    device().synchronize();
    EXPECT_TRUE(are_equal(on_host(memory), from_device));
  }
}

TEST_P(KindContract, FreeingWaitsForOtherWorkOnlyIfItSaysSo) {
  for (const MemoryKind kind : device().kinds()) {
    engine::MemoryProvider& memory = *backend().memory_of(kind);
    const Extent unused{memory.allocate(2 * kMiB).value(), 2 * kMiB};
    Gate gate;
    stall(device().queue(), gate);
    const bool may_wait = memory.blocks_to_deallocate();
    if (may_wait) gate.open();
    memory.deallocate(unused);
    if (!may_wait) {
      EXPECT_FALSE(*passed_gate) << name_of(kind);
      gate.open();
    }
    device().synchronize();
    EXPECT_TRUE(*passed_gate);
  }
}

TEST_P(KindContract, CapabilitiesAgreeWithTheKindsOnOffer) {
  const auto offers = [&](MemoryKind kind) { return backend().memory_of(kind) != nullptr; };
  EXPECT_TRUE(backend().capabilities(Reach::kDevice).access);
  EXPECT_EQ(backend().capabilities(Reach::kHost).access, offers(MemoryKind::kHost));
  EXPECT_EQ(backend().capabilities(Reach::kOwnShared).access, offers(MemoryKind::kShared));
  EXPECT_TRUE(offers(MemoryKind::kHost) || !offers(MemoryKind::kWriteCombined));
  EXPECT_TRUE(offers(MemoryKind::kShared) || !offers(MemoryKind::kReadOnlyShared));
}

TEST_P(KindContract, NoCapabilityComesWithoutAccess) {
  for (const Reach reach :
       {Reach::kHost, Reach::kDevice, Reach::kOwnShared, Reach::kOthersShared, Reach::kSystem}) {
    const engine::Capabilities can = backend().capabilities(reach);
    EXPECT_TRUE(can.access || !(can.atomic || can.concurrent || can.concurrent_atomic))
        << "reach " << static_cast<int>(reach);
  }
}

INSTANTIATE_TEST_SUITE_P(All, KindContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
