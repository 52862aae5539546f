#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "test/support/gate.hpp"
#include "test/virtual_memory/fixture.hpp"

namespace streampool::test {
namespace {

using VirtualMemory = OnDevice;

TEST_P(VirtualMemory, ReportsItsGranularity) {
  const VirtualMemoryInfo info = virtual_memory_info(device());
  EXPECT_TRUE(std::has_single_bit(info.minimum_granularity));
  EXPECT_GE(info.recommended_granularity, info.minimum_granularity);
  EXPECT_EQ(info.recommended_granularity % info.minimum_granularity, 0U);
  EXPECT_EQ(info.maps_parts, GetParam() == Backend::host);
}

TEST_P(VirtualMemory, ReservingTakesAlignedAddressesAndNoMemory) {
  const AddressRange range(device(), std::size_t{1} << 36);
  EXPECT_EQ(range.size(), std::size_t{1} << 36);
  EXPECT_EQ(range.device(), device());
  EXPECT_NE(range.data(), nullptr);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(range.data()) %
                virtual_memory_info(device()).recommended_granularity,
            0U);
  EXPECT_TRUE(driver_holds(0));
}

TEST_P(VirtualMemory, AFreedRangeCanBeHadAgainByItsHint) {
  constexpr std::size_t kPart = 1024 * kMebibyte;
  // The middle, which the driver would not choose unasked.
  void* const hint = AddressRange(device(), 4 * kPart).data<std::byte>() + kPart;
  EXPECT_EQ(AddressRange(device(), kPart, hint).data(), hint);
}

TEST_P(VirtualMemory, AHintThatIsTakenGivesOtherAddresses) {
  const AddressRange first(device(), granule);
  EXPECT_NE(AddressRange(device(), granule, first.data()).data(), first.data());
}

TEST_P(VirtualMemory, MapsAtAPositionAndUnmaps) {
  const AddressRange range(device(), 4 * granule);
  const PhysicalMemory memory(device(), 2 * granule);
  EXPECT_EQ(memory.device(), device());

  Mapping mapping(range, granule, memory);
  EXPECT_EQ(mapping.data(), range.data<std::byte>() + granule);
  EXPECT_EQ(mapping.size(), memory.size());
  EXPECT_EQ(mapping.access(), AccessMode::read_write);

  mapping.unmap();
  EXPECT_EQ(mapping.data(), nullptr);
  EXPECT_EQ(mapping.size(), 0U);
  EXPECT_EQ(Mapping(range, 2 * granule, memory).size(), memory.size());
}

TEST_P(VirtualMemory, EachMappingHasItsOwnAccess) {
  constexpr std::array kModes{AccessMode::none, AccessMode::read, AccessMode::read_write};
  const AddressRange range(device(), 2 * granule);
  const PhysicalMemory memory(device(), granule);
  const Mapping neighbour(range, granule, memory, AccessMode::read);
  for (const AccessMode first : kModes) {
    for (const AccessMode second : kModes) {
      Mapping mapping(range, 0, memory, first);
      EXPECT_EQ(mapping.access(), first);
      mapping.set_access(second);
      EXPECT_EQ(mapping.access(device()), second);
      EXPECT_EQ(neighbour.access(), AccessMode::read);
    }
  }
}

TEST_P(VirtualMemory, AnyOrderOfDestructionGivesTheMemoryBack) {
  constexpr std::size_t kSize = 64 * kMebibyte;
  std::array order{0, 1, 2};
  testing::internal::CaptureStderr();
  do {
    std::optional<AddressRange> range(std::in_place, device(), kSize);
    std::optional<PhysicalMemory> memory(std::in_place, device(), kSize);
    std::optional<Mapping> mapping(std::in_place, *range, 0, *memory);
    for (const int next : order) {
      if (next == 0) range.reset();
      if (next == 1) memory.reset();
      if (next == 2) mapping.reset();
      EXPECT_TRUE(driver_holds(memory || mapping ? kSize : 0));
      EXPECT_TRUE(!mapping || mapping->access() == AccessMode::read_write);
    }
  } while (std::ranges::next_permutation(order).found);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_P(VirtualMemory, AssignmentUnmapsWhatItReplaces) {
  const AddressRange range(device(), 2 * granule);
  const PhysicalMemory memory(device(), granule);
  Mapping mapping(range, 0, memory);
  mapping = Mapping(range, granule, memory);
  EXPECT_EQ(Mapping(range, 0, memory).data(), range.data());

  Mapping& same = mapping;
  mapping = std::move(same);
  EXPECT_EQ(mapping.data(), range.data<std::byte>() + granule);
}

TEST_P(VirtualMemory, UnmappingDoesNotWaitForQueuesThatItWasNotToldOf) {
  const Queue queue(device());
  const AddressRange range(device(), granule);
  const PhysicalMemory memory(device(), granule);
  Mapping mapping(range, 0, memory);
  Gate gate;
  queue.submit(gate.task());
  const SlowWork work(queue);
  mapping.unmap();
  EXPECT_FALSE(work.is_done());
  gate.open();
  queue.synchronize();
}

TEST_P(VirtualMemory, RecordedQueuesFinishBeforeAccessIsLost) {
  const AddressRange range(device(), granule);
  const PhysicalMemory memory(device(), granule);
  const std::array<void (*)(Mapping&), 3> ways{
      [](Mapping& mapping) { mapping.unmap(); },
      [](Mapping& mapping) { const Mapping dropped = std::move(mapping); },
      [](Mapping& mapping) { mapping.set_access(AccessMode::read); }};
  for (const auto lose_access : ways) {
    Mapping mapping(range, 0, memory);
    std::vector<SlowWork> works;
    for (const Queue& queue : {Queue(device()), Queue(device())}) {
      mapping.record_use(queue);
      works.emplace_back(queue);
    }
    lose_access(mapping);
    EXPECT_TRUE(std::ranges::all_of(works, &SlowWork::is_done));
  }
}

TEST_P(VirtualMemory, ThreadsThatRaceForAPositionGetItOnce) {
  constexpr std::size_t kPositions = 64;
  const AddressRange range(device(), kPositions * granule);
  const PhysicalMemory memory(device(), granule);
  std::array<std::vector<Mapping>, 4> winnings;
  std::vector<std::jthread> threads;
  threads.reserve(winnings.size());
  for (std::vector<Mapping>& won : winnings) {
    threads.emplace_back([&] {
      for (std::size_t index = 0; index < kPositions; ++index) {
        try {
          won.emplace_back(range, index * granule, memory);
        } catch (const Error& error) {
          EXPECT_EQ(error.code(), ErrorCode::invalid_argument) << error.what();
        }
      }
    });
  }
  threads.clear();
  std::size_t total = 0;
  for (const std::vector<Mapping>& won : winnings) total += won.size();
  EXPECT_EQ(total, kPositions);
}

INSTANTIATE_TEST_SUITE_P(, VirtualMemory, all_backends(), OnDevice::name);

using PerThreadStream = OnDevice;

TEST_P(PerThreadStream, IsAwaitedFromAnyThread) {
  constexpr std::uintptr_t kPerThreadStream = 2;
  const Queue queue = Queue::wrap(device(), std::bit_cast<void*>(kPerThreadStream));
  Mapping mapping(AddressRange(device(), granule), 0, PhysicalMemory(device(), granule));
  mapping.record_use(queue);
  const SlowWork work(queue);
  std::thread([&] { mapping.unmap(); }).join();
  EXPECT_TRUE(work.is_done());
}

INSTANTIATE_TEST_SUITE_P(, PerThreadStream, testing::Values(Backend::sim, Backend::cuda),
                         OnDevice::name);

class TwoDevices : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && backend_info(GetParam()).device_count < 2) {
      GTEST_SKIP() << "there is only one " << to_string(GetParam()) << " device";
    }
  }

  static Device peer() { return Device(GetParam(), 1); }
};

TEST_P(TwoDevices, EachHasItsOwnAccess) {
  Mapping mapping(AddressRange(device(), granule), 0, PhysicalMemory(device(), granule));
  EXPECT_EQ(mapping.access(peer()), AccessMode::none);
  try {
    mapping.set_access(AccessMode::read, peer());
  } catch (const Error& error) {
    if (GetParam() != Backend::cuda) throw;
    GTEST_SKIP() << "the two GPUs are not peers: " << error.what();
  }
  EXPECT_EQ(mapping.access(peer()), AccessMode::read);
  EXPECT_EQ(mapping.access(), AccessMode::read_write);
}

TEST_P(TwoDevices, ShareOneRange) {
  const AddressRange range(device(), 2 * granule);
  const Mapping near(range, 0, PhysicalMemory(device(), granule));
  const Mapping far(range, granule, PhysicalMemory(peer(), granule));
  EXPECT_EQ(far.data(), near.data<std::byte>() + granule);
  EXPECT_EQ(far.access(peer()), AccessMode::read_write);
  EXPECT_EQ(far.access(device()), AccessMode::none);
}

INSTANTIATE_TEST_SUITE_P(, TwoDevices, testing::Values(Backend::sim, Backend::cuda),
                         OnDevice::name);

}  // namespace
}  // namespace streampool::test
