// What device 0 shares with the other devices of its family, and what it keeps apart.
#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <string_view>
#include <utility>

#include "test/backends/contract.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using engine::Access;
using engine::Backend;
using engine::EventHandle;
using engine::Extent;
using engine::MemoryKind;

constexpr std::size_t kSize = 64 * engine::kKiB;

/// Opens device 1 and all the sub-devices of device 0, or skips the test where there are none.
class FamilyContract : public ContractWithCommands {
 protected:
  void SetUp() override {
    ContractWithCommands::SetUp();
    if (IsSkipped()) return;
    open_sub_devices(backend());
    // The list grows as this walks it.
    for (ContractDevice& part : relatives) open_sub_devices(part.backend());
    if (GetParam().probe().device_count > 1) {
      std::unique_ptr<Backend> opened = GetParam().open(1);
      if (opened->family() == backend().family()) {
        second = &relatives.emplace_back(std::move(opened), has_bytes());
      }
    }
    if (relatives.empty()) GTEST_SKIP() << "the device is alone in its family";
  }

  void TearDown() override {
    while (!relatives.empty()) relatives.pop_back();
    ContractWithCommands::TearDown();
  }

  /// Expects the work of `user`, and not just its copies, to reach memory that device 0 reads.
  void expect_reaches(ContractDevice& user, Extent memory) {
    const auto filler = static_cast<std::byte>(++fill_count_);
    user.backend().commands()->fill(user.queue(), memory, {&filler, 1});
    user.synchronize();
    EXPECT_TRUE(device().holds(memory.address, Bytes(memory.size, filler)));
  }

  std::list<ContractDevice> relatives;
  /// Device 1, if it is a relative.
  ContractDevice* second = nullptr;

 private:
  void open_sub_devices(Backend& parent) {
    for (int index = 0; index < parent.sub_device_count(); ++index) {
      relatives.emplace_back(parent.open_sub_device(index), has_bytes());
    }
  }

  int fill_count_ = 0;
};

class SecondDeviceContract : public FamilyContract {
 protected:
  void SetUp() override {
    FamilyContract::SetUp();
    if (!IsSkipped() && second == nullptr) GTEST_SKIP() << "the family has no second device";
  }
};

class PeerContract : public SecondDeviceContract {
 protected:
  void SetUp() override {
    SecondDeviceContract::SetUp();
    if (!IsSkipped() && !second->backend().can_access_peer(backend())) {
      GTEST_SKIP() << "device 1 cannot access device 0";
    }
  }
};

TEST_P(FamilyContract, SubDevicesBelongToTheWholeDevice) {
  if (backend().sub_device_count() == 0) GTEST_SKIP() << "the device has no sub-devices";
  for (ContractDevice& part : relatives) {
    if (&part == second) continue;
    EXPECT_FALSE(part.backend().name().empty());
    EXPECT_EQ(part.backend().family(), backend().family());
    EXPECT_EQ(part.backend().ordinal(), 0);
    EXPECT_LE(part.backend().memory().info().total_bytes, backend().memory().info().total_bytes);
  }
  EXPECT_EQ(backend().open_sub_device(0)->memory_id(), relatives.front().backend().memory_id());
}

TEST_P(FamilyContract, EachHasMemoryOfItsKindsForItsOwnQueues) {
  const Bytes sent = noise(kSize, 1);
  for (ContractDevice& relative : relatives) {
    for (const MemoryKind kind : relative.kinds()) {
      const Extent memory = relative.allocate(kind, kSize);
      relative.write(memory.address, sent);
      EXPECT_TRUE(relative.holds(memory.address, sent)) << name_of(kind);
    }
  }
}

TEST_P(FamilyContract, AllReachHostMemory) {
  for (const MemoryKind kind : device().kinds()) {
    if (!engine::is_host(kind)) continue;
    SCOPED_TRACE(name_of(kind));
    const Extent memory = device().allocate(kind, kSize);
    for (ContractDevice& relative : relatives) expect_reaches(relative, memory);
  }
}

TEST_P(FamilyContract, DevicesWithOneMemoryIdReachEachOthersMemory) {
  const std::byte filler{9};
  int pair_count = 0;
  for (ContractDevice& user : relatives) {
    const auto try_owner = [&](ContractDevice& owner) {
      if (&owner == &user || owner.backend().memory_id() != user.backend().memory_id()) return;
      ++pair_count;
      const Extent memory = owner.allocate(MemoryKind::kDevice, kSize);
      user.backend().commands()->fill(user.queue(), memory, {&filler, 1});
      user.synchronize();
      EXPECT_TRUE(owner.holds(memory.address, Bytes(kSize, filler)));
    };
    try_owner(device());
    for (ContractDevice& owner : relatives) try_owner(owner);
  }
  if (pair_count == 0) GTEST_SKIP() << "no two devices have the same memory";
}

TEST_P(FamilyContract, AQueueWaitsForAnEventOfAnotherDevice) {
  for (ContractDevice& relative : relatives) {
    engine::QueueProvider& theirs = relative.backend().queues();
    Gate gate;
    stall(device().queue(), gate);
    const EventHandle event = queues().record(device().queue(), EventHandle::kNone);
    theirs.wait(relative.queue(), event);
    queues().destroy_event(event);
    std::atomic<bool> ran_after_gate = false;
    theirs.submit(relative.queue(), [&] { ran_after_gate = passed_gate->load(); });
    EXPECT_TRUE(relative.has_pending_work(relative.queue()));
    gate.open();
    relative.synchronize();
    EXPECT_TRUE(ran_after_gate);
  }
}

TEST_P(FamilyContract, NoTwoQueuesShareAnId) {
  for (ContractDevice& relative : relatives) {
    EXPECT_NE(relative.backend().queues().identify(relative.queue()).value(),
              queues().identify(device().queue()).value());
  }
}

TEST_P(SecondDeviceContract, HasOtherMemory) {
  EXPECT_EQ(second->backend().ordinal(), 1);
  for (ContractDevice& relative : relatives) {
    if (&relative != second) {
      EXPECT_NE(second->backend().memory_id(), relative.backend().memory_id());
    }
  }
  EXPECT_NE(second->backend().memory_id(), backend().memory_id());
}

TEST_P(SecondDeviceContract, RefusesTheQueuesOfTheFirst) {
  EXPECT_TRUE(fails_with(engine::Failure::Cause::kInvalidArgument, "device",
                         [&] { second->backend().queues().check_queue(device().queue()); }));
}

TEST_P(SecondDeviceContract, DoesNotWaitForTheWorkOfTheFirst) {
  engine::QueueProvider& theirs = second->backend().queues();
  Gate gate;
  stall(device().queue(), gate);
  const EventHandle all = theirs.record_all(EventHandle::kNone);
  theirs.await(all);
  theirs.destroy_event(all);
  second->synchronize();
  EXPECT_FALSE(*passed_gate);
  gate.open();
}

TEST_P(SecondDeviceContract, ACopyCrossesDevicesWithoutPeerAccess) {
  const Extent mine = device().allocate(MemoryKind::kDevice, kSize);
  const Extent theirs = second->allocate(MemoryKind::kDevice, kSize);
  device().write(mine.address, noise(kSize, 1));
  commands().copy(device().queue(), theirs.address, mine.address, kSize);
  device().synchronize();
  EXPECT_TRUE(second->holds(theirs.address, noise(kSize, 1)));

  second->write(theirs.address, noise(kSize, 2));
  commands().copy(device().queue(), mine.address, theirs.address, kSize);
  EXPECT_TRUE(device().holds(mine.address, noise(kSize, 2)));
}

TEST_P(PeerContract, AccessCoversPresentAndFutureMemoryAndCanBeEnabledAgain) {
  for (int round = 0; round < 2; ++round) {
    const Extent present = device().allocate(MemoryKind::kDevice, kSize);
    second->backend().set_peer_access(backend(), true);
    expect_reaches(*second, present);
    expect_reaches(*second, device().allocate(MemoryKind::kDevice, kSize));
    second->backend().set_peer_access(backend(), false);
  }
}

TEST_P(PeerContract, EachDeviceHasItsOwnAccessToAMapping) {
  if (backend().pages() == nullptr || second->backend().pages() == nullptr) {
    GTEST_SKIP() << "a device cannot map";
  }
  if (std::string_view(GetParam().name) == "level_zero")
    GTEST_SKIP() << "Level Zero gives a peer no mapped memory";
  engine::PageProvider& mine = *backend().pages();
  engine::PageProvider& theirs = *second->backend().pages();
  const std::size_t size = mine.recommended_granularity();
  const Extent where{theirs.reserve(size, size, 0).value(), size};
  const engine::PageHandle page = mine.create(size).value();
  ASSERT_TRUE(mine.map(where, page, 0));
  EXPECT_TRUE(mine.set_access(where, Access::kReadWrite));
  EXPECT_EQ(theirs.access(where.address), Access::kNone);

  EXPECT_TRUE(theirs.set_access(where, Access::kReadWrite));
  EXPECT_EQ(theirs.access(where.address), Access::kReadWrite);
  expect_reaches(*second, {where.address, kSize});
  EXPECT_TRUE(theirs.set_access(where, Access::kNone));
  EXPECT_EQ(mine.access(where.address), Access::kReadWrite);

  mine.unmap(where);
  mine.destroy(page);
  theirs.unreserve(where);
}

INSTANTIATE_TEST_SUITE_P(All, FamilyContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, SecondDeviceContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, PeerContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
